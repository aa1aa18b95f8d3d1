"""Equilibria, vibration modes and assembly. SciPy is imported when one is first used."""
