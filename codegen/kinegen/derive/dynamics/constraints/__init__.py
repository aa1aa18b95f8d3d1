"""Dynamics under constraints: M q̈ + Gᵀλ = Q and G q̈ + Ġ q̇ = 0. G may lack rank."""
