"""The mechanics, in SymPy. docs/architecture.md has the notation."""
