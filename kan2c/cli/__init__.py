"""The command line: thin wrappers over the public functions."""

from kan2c.cli.commands import main

__all__ = ["main"]
