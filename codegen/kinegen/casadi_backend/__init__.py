"""Replays a model's programs as CasADi expressions."""
