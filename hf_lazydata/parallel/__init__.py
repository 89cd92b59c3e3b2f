"""Parallel text: prepared once, checked on opening, and served in length buckets."""
