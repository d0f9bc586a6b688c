"""The scene store: a stored graph with its edit log replayed."""
