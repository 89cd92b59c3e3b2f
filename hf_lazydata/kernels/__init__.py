"""Loops in Numba, and `native`, which runs them without importing it."""
