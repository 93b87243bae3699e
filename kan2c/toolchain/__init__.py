"""Builds and loads generated C."""
