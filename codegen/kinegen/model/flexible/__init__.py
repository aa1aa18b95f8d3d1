"""Flexible bodies: cables and modal links."""
