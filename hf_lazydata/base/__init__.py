"""Arrays, keys, order and threads: the tools of every layer above."""
