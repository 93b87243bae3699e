"""Reads users' tables, arrays and captures."""
