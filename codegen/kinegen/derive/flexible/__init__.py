"""Flexible bodies: cables and modal links. Their coordinates follow those of the joints.

Their inertia is that of `particles`, and their elastic forces are those of `elements`. A marker on
one sits in a massless body of the tree, whose joint is one of `joints.material_points`.
"""
