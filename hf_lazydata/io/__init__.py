"""Files, local or behind URLs: reading, identifying, locking, and writing them whole."""
