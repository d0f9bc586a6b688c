"""Known-answer tests of data association, on synthetic observations."""

import numpy as np
import pytest

from funscene.memory.point_cloud import create_points
from funscene.ontology.categories import CATEGORIES
from funscene.perception.backprojection import Observation
from funscene.perception.fusion.data_association import Tracker, compute_overlap
from funscene.perception.fusion.track import MAX_OBSERVATIONS, Track
from funscene.scene.geometry import OrientedBox, compute_facing_axes

UP = np.array([0.0, 1.0, 0.0])
HANDLE_SIZE = (0.02, 0.12, 0.02)
DOOR_SIZE = (0.4, 0.6, 0.02)


def create_observation(
    frame_index, label, center, size, *, normal=(0, 0, 1), is_right_truncated=False, score=0.9
):
    """Return an observation whose 2D box is the orthographic projection along z, in millimetres."""
    axes = compute_facing_axes(np.array(normal, float), UP)
    box = OrientedBox(np.array(center, float), np.array(size, float), axes)
    corners_xy = 1000 * box.compute_corners()[:, :2]
    truncation_mask = np.zeros((2, 3), bool)
    truncation_mask[1, 0] = is_right_truncated
    return Observation(
        frame=f"frame-{frame_index}",
        category=CATEGORIES[label],
        label_scores={label: score},
        box_xyxy=np.r_[corners_xy.min(0), corners_xy.max(0)],
        box=box,
        truncation_mask=truncation_mask,
        points=create_points(box.center[None], axes[:, 2], np.zeros((1, 3), np.uint8)),
        range_m=1.5,
        incidence_cosine=1.0,
        is_planar=True,
    )


def create_tracker(*frames):
    """Return a tracker that has processed `frames`, each a list of observations."""
    tracker = Tracker()
    for observations in frames:
        tracker.add_frame(observations)
    return tracker


@pytest.mark.parametrize(
    ("offset_m", "expected"), [(0, 1), (0.1, 0.36 / 0.56), (0.5, -0.04 / 0.96)]
)
def test_overlap_is_padded_interval_iou(offset_m, expected):
    # The doors are 0.4 m wide, and the intersection and the union are each padded by 0.06 m.
    track = Track.from_observation(create_observation(0, "cabinet door", (0, 0, 0), DOOR_SIZE))
    observation = create_observation(1, "cabinet door", (offset_m, 0, 0), DOOR_SIZE)
    assert compute_overlap(track, observation) == pytest.approx(expected)


def test_noisy_observations_form_one_track_per_instance():
    rng = np.random.default_rng(0)
    true_centers = np.array([[0, 1, 0], [0.06, 1, 0], [0.8, 1, 0]])
    frame_count = MAX_OBSERVATIONS + 6
    frames = [
        [
            create_observation(frame_index, "handle", center + rng.normal(0, 0.005, 3), HANDLE_SIZE)
            for center in rng.permutation(true_centers)
        ]
        for frame_index in range(frame_count)
    ]
    tracker = create_tracker(*frames)
    assert tracker.merge_duplicates() == []
    tracks = sorted(tracker.tracks, key=lambda track: track.box.center[0])
    assert np.array([track.box.center for track in tracks]) == pytest.approx(
        true_centers, abs=0.004
    )
    assert [len(track.scores) for track in tracks] == [frame_count] * 3
    assert [len(track.observations) for track in tracks] == [MAX_OBSERVATIONS] * 3


def test_assignment_is_globally_optimal():
    # Both later observations overlap the track at 0.05 most, but only one can match the other.
    tracker = create_tracker(
        [create_observation(0, "handle", (x, 0, 0), HANDLE_SIZE) for x in (0, 0.05)],
        [create_observation(1, "handle", (x, 0, 0), HANDLE_SIZE) for x in (0.035, 0.08)],
    )
    assigned_x = [track.observations["frame-1"].box.center[0] for track in tracker.tracks]
    assert assigned_x == [0.035, 0.08]


def test_different_families_are_not_associated():
    tracker = create_tracker(
        [create_observation(0, "handle", (0, 0, 0), HANDLE_SIZE)],
        [create_observation(1, "light switch", (0, 0, 0), HANDLE_SIZE)],
    )
    assert [track.label for track in tracker.tracks] == ["handle", "light switch"]


def test_perpendicular_panels_are_not_associated():
    track = Track.from_observation(create_observation(0, "cabinet door", (0, 0, 0), DOOR_SIZE))
    observation = create_observation(1, "cabinet door", (0, 0, 0), DOOR_SIZE, normal=(1, 0, 0))
    assert compute_overlap(track, observation) == 0


@pytest.mark.parametrize(("is_truncated", "expected_widths"), [(True, [0.4]), (False, [0.1, 0.4])])
def test_partial_view_matches_full_view_only_if_truncated(is_truncated, expected_widths):
    left_quarter = create_observation(
        0, "cabinet door", (-0.15, 0, 0), (0.1, 0.6, 0.02), is_right_truncated=is_truncated
    )
    full_view = create_observation(1, "cabinet door", (0, 0, 0), DOOR_SIZE)
    tracks = create_tracker([left_quarter], [full_view]).tracks
    assert [track.box.size[0] for track in tracks] == pytest.approx(expected_widths)
    assert not any(track.truncation_mask.any() for track in tracks)


def test_duplicate_track_is_merged_into_higher_scoring_track():
    tracker = create_tracker(
        [
            create_observation(0, "cabinet door", (0.02, 0, 0), DOOR_SIZE, score=0.4),
            create_observation(0, "cabinet door", (0, 0, 0), DOOR_SIZE, score=0.9),
        ]
    )
    duplicate, target = tracker.tracks
    assert tracker.merge_duplicates() == [(target, duplicate)]
    assert tracker.tracks == [target]
    assert target.box.center == pytest.approx([0, 0, 0])
