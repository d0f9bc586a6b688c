"""Builds a directory of captures in parallel, in local processes or on a Ray cluster."""
