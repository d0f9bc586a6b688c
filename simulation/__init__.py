"""Simulated rooms in MuJoCo: the demo kitchen, and random rooms for training and testing."""

import funscene.sim  # noqa: F401  (preloads Triton, which otherwise crashes if MuJoCo loads Mesa)
