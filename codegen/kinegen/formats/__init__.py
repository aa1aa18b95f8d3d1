"""Reads models from files and tables."""
