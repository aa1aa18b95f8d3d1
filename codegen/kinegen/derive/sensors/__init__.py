"""MJCF's sensors, which a step reads from its own solve."""
