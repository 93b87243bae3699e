"""Takes a model through every step, to the text of its files."""
