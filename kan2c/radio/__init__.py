"""Channels, classical receivers and closed-form bounds. Nothing here knows of networks."""
