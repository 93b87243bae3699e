"""Reads checkpoints and live modules into networks."""
