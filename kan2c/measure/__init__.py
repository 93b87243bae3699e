"""Accuracy, verification and timing of compiled code."""
