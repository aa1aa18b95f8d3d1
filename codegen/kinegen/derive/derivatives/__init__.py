"""The feature "derivatives". Those by q are along the tangent that `integrate` takes."""
