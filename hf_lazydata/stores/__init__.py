"""Stores and their documents: building, opening and selecting, and what is known of where they came from."""
