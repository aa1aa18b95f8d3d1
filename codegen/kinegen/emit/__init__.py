"""Programs to source files: Python prints and decides, templates arrange."""
