"""Detectors, segmenters, the text embedder and language model providers."""
