"""Nodes and markers, and the connectors, constraints and loads that act on them."""
