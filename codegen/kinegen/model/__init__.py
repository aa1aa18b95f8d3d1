"""What a robot is made of: immutable records, and the builder that collects them."""
