"""Writes a robot as a self-contained C library, C++ library, Rust crate or CUDA header."""

LANGUAGES = ("c", "cpp", "rust", "cuda")
