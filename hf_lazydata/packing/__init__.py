"""Stored documents to rows, with NumPy and Arrow only."""
