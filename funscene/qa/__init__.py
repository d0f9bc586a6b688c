"""Parses and grounds questions, tasks and corrections without a language model."""
