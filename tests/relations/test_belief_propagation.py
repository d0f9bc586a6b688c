"""Belief propagation over edges with cardinality constraints."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given

from funscene.relations.belief_propagation import (
    Proposal,
    compute_joint_confidences,
    compute_marginals,
)
from tests.support.strategies import RANDOM_GENERATORS


@given(RANDOM_GENERATORS)
def test_marginals_match_enumeration_on_acyclic_factor_graph(rng):
    odds = np.exp(rng.normal(0, 2, 5))
    groups = [
        (np.array(edge_indices), rng.choice([0, 0.2, 1]))
        for edge_indices in ([0, 1, 2], [2, 3], [3, 4])
    ]
    states = np.array(list(product((0, 1), repeat=5)))
    weights = (odds**states).prod(1)
    for edge_indices, extra_edge_weight in groups:
        weights *= extra_edge_weight ** (states[:, edge_indices].sum(1) - 1).clip(0)
    assert np.allclose(compute_marginals(odds, groups), weights @ states / weights.sum(), atol=1e-3)


def test_competing_symmetric_proposals_get_equal_reduced_confidence():
    labels = dict.fromkeys("abc", "light switch")
    proposals = [
        Proposal(element=switch_id, object=lamp_id, relation="on", score=0.9)
        for switch_id, lamp_id in product("abc", "xyz")
    ]
    assert compute_joint_confidences(proposals[:1], "remote", labels) == pytest.approx([0.9])
    confidences = compute_joint_confidences(proposals, "remote", labels)
    assert np.ptp(confidences) < 1e-6 and 0.3 < confidences[0] < 0.5
