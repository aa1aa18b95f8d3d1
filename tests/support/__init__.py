"""Models, peers and helpers that several tests share."""
