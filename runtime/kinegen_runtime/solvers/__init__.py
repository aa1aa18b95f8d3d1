"""Equilibria, vibration modes and implicit steps. SciPy is imported when one is first used."""
