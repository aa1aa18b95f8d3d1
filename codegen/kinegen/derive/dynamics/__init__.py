"""The equations of motion of a whole model: its bodies, items, loads and constraints."""
