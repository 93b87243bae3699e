"""Verifies compiled code, and that a capture holds a model's signal."""
