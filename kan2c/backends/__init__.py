"""C and NumPy source from a program."""
