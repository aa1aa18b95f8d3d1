"""What a generated package is. The compiler writes from this, and the loader reads by it."""
