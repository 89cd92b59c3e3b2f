"""Rows to batches: order, padding and prefetching."""
