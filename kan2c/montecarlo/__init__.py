"""Counts errors on seeded noise, on this machine's cores or on a cluster."""
