"""Stored rows, read lazily."""
