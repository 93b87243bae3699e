"""A compiled folder: writing it, and running what is in it."""
