"""Candidate pairs, edge scoring and belief propagation."""
