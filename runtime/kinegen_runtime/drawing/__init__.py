"""Pictures of robots and runs."""
