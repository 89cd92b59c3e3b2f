"""Dataset scripts: finding one, importing it, and giving it the `datasets` that it was written for."""
