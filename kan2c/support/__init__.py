"""What every package may use: array types, limits, names, safe writing, templates."""
