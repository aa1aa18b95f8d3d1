"""Collision of shapes: contact points, normals and distances, as programs."""
