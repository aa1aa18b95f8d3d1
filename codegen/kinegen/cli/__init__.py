"""The `kinegen` command."""

from kinegen.cli.commands import main

__all__ = ["main"]
