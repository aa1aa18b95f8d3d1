"""Reads a model that MuJoCo has compiled. Importing a module of this folder needs no MuJoCo."""
