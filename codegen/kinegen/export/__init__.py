"""Writes a robot as a self-contained C library, C++ library or Rust crate."""

LANGUAGES = ("c", "cpp", "rust")
