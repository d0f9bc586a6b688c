"""Persistence: the scene directory, its edit log and vector index, the result cache and traces."""
