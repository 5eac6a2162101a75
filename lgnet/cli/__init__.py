"""The `lgnet` command, and what all three programs share."""

from lgnet.cli.commands import main

__all__ = ["main"]
