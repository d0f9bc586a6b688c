"""Prompt templates, and the schemas of a model's replies."""
