"""Dataset readers, capture validation and keyframe selection.

Third-party readers import the names that `readers/plain.py` uses, so those names, their modules,
their parameter order and their fields are a stable interface.
"""
