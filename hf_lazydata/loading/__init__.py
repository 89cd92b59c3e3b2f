"""Rows to batches: order, mixing, padding and prefetching."""
