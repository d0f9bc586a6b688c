"""Oriented boxes, surface axes and the weighted median."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from scipy.spatial.transform import Rotation

from funscene.scene.geometry import (
    OrientedBox,
    compute_facing_axes,
    compute_weighted_median,
    find_nearby_pairs,
    normalize_vectors,
)
from tests.support.strategies import RANDOM_GENERATORS


@given(RANDOM_GENERATORS)
def test_facing_axes_are_right_handed_and_contain_up(rng):
    up = normalize_vectors(rng.normal(size=3))
    for normal in (rng.normal(size=3), up):
        axes = compute_facing_axes(normal, up)
        assert np.allclose(axes.T @ axes, np.eye(3)) and np.linalg.det(axes) > 0
        assert np.allclose(axes[:, 1], up)


def test_point_to_box_distance_matches_known_values():
    # The box's axes are the world's y, z and x, so it spans x 7..13, y 19..21 and z 28..32.
    axes = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])
    box = OrientedBox(np.array([10.0, 20, 30]), np.array([2.0, 4, 6]), axes)
    expected_distances = {
        (10, 20, 30): 0,  # the centre
        (12.5, 20.5, 31.5): 0,  # inside
        (13, 21, 32): 0,  # on a corner
        (15, 20, 30): 2,  # nearest to a face
        (10, 17.5, 30): 1.5,
        (16, 25, 30): 5,  # nearest to an edge
        (5, 16, 22): 7,  # nearest to a corner
    }
    for point, expected in expected_distances.items():
        assert box.compute_distance(point) == pytest.approx(expected)
    batch_distances = box.compute_distance(list(expected_distances))
    assert batch_distances == pytest.approx(list(expected_distances.values()))
    assert box.compute_distance(np.empty((0, 3))).shape == (0,)


@given(RANDOM_GENERATORS)
def test_nearby_pairs_match_brute_force_search(rng):
    points = rng.uniform(0, 3, (30, 3))
    boxes = [
        OrientedBox(
            rng.uniform(0, 3, 3), rng.uniform(0, 2, 3), Rotation.random(rng=rng).as_matrix()
        )
        for _ in range(6)
    ]
    expected = {
        (point_index, box_index)
        for point_index, box_index in product(range(len(points)), range(len(boxes)))
        if boxes[box_index].compute_distance(points[point_index]) <= 0.3
    }
    pairs = find_nearby_pairs(points, boxes, 0.3)
    assert {(point_index, box_index) for point_index, box_index, _ in pairs} == expected


@pytest.mark.parametrize(
    ("values", "weights", "expected"),
    [
        ([1, 9, 5], [1, 3, 1], 9),
        ([9, 1], [1, 1], 1),  # an even split yields the lower value
        ([1, 9, 5], [0, 1, 1], 5),
        ([9, 1, 5], [0, 0, 0], 1),  # zero total weight yields the minimum
        ([4], [0], 4),
    ],
)
def test_weighted_median_matches_known_values(values, weights, expected):
    assert compute_weighted_median(np.array(values, float), np.array(weights, float)) == expected


@given(RANDOM_GENERATORS)
def test_weighted_median_matches_definition_in_each_column(rng):
    shape = rng.integers(1, 8), 2, 3
    values = rng.integers(0, 5, shape).astype(float)
    weights = rng.choice([0.0, 0, 1, 2], shape)
    medians = compute_weighted_median(values, weights)
    for index in np.ndindex(2, 3):
        column, column_weights = values[:, *index], weights[:, *index]
        half_weight = column_weights.sum() / 2
        expected = min(
            value for value in column if column_weights[column <= value].sum() >= half_weight
        )
        assert medians[index] == expected
