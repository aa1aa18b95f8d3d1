"""What a robot is made of: immutable records, the builder that collects them, and file readers."""
