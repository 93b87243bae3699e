"""Takes a model through every pass, to the text of its files."""
