"""The tree that links and joints form, and its coordinates."""
