"""Hypothesis strategies that several test modules use."""

import numpy as np
from hypothesis import strategies as st

RANDOM_GENERATORS = st.integers(0, 10**6).map(np.random.default_rng)
