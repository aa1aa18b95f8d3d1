"""Converts states to and from the conventions of Pinocchio and MuJoCo, importing neither."""
