"""Targets, and building and calling C for them, natively or in an emulator."""
