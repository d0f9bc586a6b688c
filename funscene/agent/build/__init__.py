"""The build graph and its policies."""
