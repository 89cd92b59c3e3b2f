"""All contact with the internals of `datasets`."""
