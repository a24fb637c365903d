"""The outside world: the registry, the cache, and one wrapper for each external program."""
