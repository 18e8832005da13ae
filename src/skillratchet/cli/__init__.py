"""The command line: parses flags, calls one library function, and prints."""

from skillratchet.cli.app import main

__all__ = ["main"]
