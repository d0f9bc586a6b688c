"""Exports scenes and traces in the formats of other programs."""
