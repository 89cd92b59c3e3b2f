"""Jobs: running each once, on threads, processes or Ray, and committing its shards to a location."""
