"""`ShardedBuilder`: custom builders on our jobs."""
