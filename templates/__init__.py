"""Jinja templates for the generated C and NumPy."""
