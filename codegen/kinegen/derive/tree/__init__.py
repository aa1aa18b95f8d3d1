"""A model as bodies and joints, and where they are in a configuration."""
