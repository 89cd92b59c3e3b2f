"""Files behind URLs, through fsspec: with retries, and under names that hold no credential."""
