"""Markers, and the items that use them. An item sees only the states that `states` defines."""
