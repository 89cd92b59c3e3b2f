"""Jobs and what they store: the size-capped writer, receipts, the cache, locks and executors."""
