"""The public functions that join several packages."""
