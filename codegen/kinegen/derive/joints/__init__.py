"""Joint types. Algorithms ask a `Joint` for what they need and never test its type."""
