"""Shows a model and its runs in a browser, through viser."""
