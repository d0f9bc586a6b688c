"""Task planning from typed goals, plan validation, and the executor and observer protocols."""
