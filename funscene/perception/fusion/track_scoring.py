"""Estimates the existence probability of tracks, and selects the tracks that become nodes."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from funscene.capture.frame_sampling import FrameSample
from funscene.ontology.categories import Category, find_relation_rule, get_category
from funscene.perception.backprojection import MIN_INCIDENCE_COSINE
from funscene.perception.fusion.bounds import intersect_bounds, project_bounds
from funscene.perception.fusion.track import Track, assign_parts_to_parents
from funscene.perception.planes import estimate_depth_noise_m
from funscene.scene.geometry import OrientedBox, find_nearby_pairs

# Noisy-OR exponents of the highest scores. Errors are correlated between views, so they decrease.
VIEW_WEIGHTS = np.array([1, 0.6, 0.35, 0.2])
MAX_CONFIDENCE = 0.99
# Minimum probability that a handle or its panel exists, for the pair to be confirmed.
MIN_PAIR_CONFIDENCE = 0.8
# Minimum confidence for a track to be considered for a handle-panel pair, in which each track is
# evidence for the other.
MIN_PAIRED_TRACK_CONFIDENCE = 0.3
MIN_TENTATIVE_CONFIDENCE = 0.2
MIN_VISIBLE_PX = 12
MAX_LOCK_SIZE_M = 0.035

# A frame that the detector searched, and the region in which it searched for elements only; the
# region is None if it searched the whole frame.
type SearchedView = tuple[FrameSample, OrientedBox | None]


def compute_track_confidences(
    tracks: Sequence[Track], searched_views: Sequence[SearchedView], view_weight: int = 1
) -> dict[Track, float]:
    """Return the existence probability of each track, in [0, `MAX_CONFIDENCE`].

    Combines the four highest detection scores with a weighted noisy-OR, then penalizes each of
    `searched_views` in which the track was visible but not detected. Each detection counts
    `view_weight` times.
    """
    confidences = {}
    for track, miss_count in zip(tracks, _count_misses(tracks, searched_views), strict=True):
        scores = np.sort(list(track.scores.values()) * view_weight)[::-1]
        top_scores = scores[: len(VIEW_WEIGHTS)]
        noisy_or = 1 - np.prod((1 - top_scores) ** VIEW_WEIGHTS[: len(top_scores)])
        detection_rate = (len(scores) + 0.5) / (len(scores) + 0.5 + miss_count / 2)
        confidences[track] = float(min(MAX_CONFIDENCE, noisy_or) * np.sqrt(detection_rate))
    return confidences


def _count_misses(tracks: Sequence[Track], searched_views: Sequence[SearchedView]) -> list[float]:
    """Return each track's weighted count of frames in which it was visible but not detected."""
    if not tracks:
        return []
    centers = np.reshape([track.box.center for track in tracks], (-1, 3))
    # A track without a fitted plane gets a zero normal, which passes the incidence test.
    normals = np.reshape([track.box.axes[:, 2] * track.is_planar for track in tracks], (-1, 3))
    sizes_m = np.array([track.box.size.max() for track in tracks])
    detection_ranges_m = [
        np.median([observation.range_m for observation in track.observations.values()])
        for track in tracks
    ]
    is_element = np.array([track.category.role == "element" for track in tracks], bool)
    miss_weights: list[dict[str, float]] = [{} for _ in tracks]  # by frame name
    for sample, region in searched_views:
        expected_depths_m, measured_depths_m = sample.view.sample_depths(centers)
        to_camera = sample.view.camera.position - centers
        ranges_m = np.linalg.norm(to_camera, axis=1)
        is_unoccluded = measured_depths_m > (
            expected_depths_m - 0.1 - np.minimum(sizes_m, 0.5) / 2 - 2 * estimate_depth_noise_m(3)
        )
        is_facing = (to_camera * normals).sum(1) >= MIN_INCIDENCE_COSINE * ranges_m * normals.any(1)
        is_large_enough = sizes_m * sample.source.camera.focal_px > MIN_VISIBLE_PX * ranges_m
        is_detectable = is_unoccluded & is_facing & is_large_enough
        if region is not None:
            is_detectable &= is_element & (region.compute_axis_distances(centers).max(1) < 0.05)
        for index in np.flatnonzero(is_detectable).tolist():
            if sample.source.name not in tracks[index].scores:
                # A miss from beyond the track's median detection range is weaker evidence.
                range_ratio = min(1, detection_ranges_m[index] / ranges_m[index])
                miss_weights[index][sample.source.name] = range_ratio**3
    return [sum(weights.values()) for weights in miss_weights]


def select_confirmed_tracks(confidences: Mapping[Track, float]) -> set[Track]:
    """Return the tracks, among the keys of `confidences`, that become nodes.

    A track is confirmed by reaching its category's `min_standalone_confidence`, or as part of a
    handle-parent pair. Screen content, suppressed overlaps, locks and false appliances are removed.
    """
    candidates = [
        track
        for track, confidence in confidences.items()
        if confidence >= MIN_PAIRED_TRACK_CONFIDENCE
    ]
    candidates = _exclude_screen_content(candidates, confidences)
    candidates = _suppress_overlapping_tracks(candidates, confidences)
    standalone = {
        track
        for track in candidates
        if confidences[track] >= _get_voted_category(track).min_standalone_confidence
    }
    handles = sorted(
        (track for track in candidates if track.category.family == "grip"),
        key=lambda track: -confidences[track],
    )
    # Parts of chairs and pans resemble handles, so a handle from a single frame needs a parent.
    confirmed = standalone - {handle for handle in handles if len(handle.scores) == 1}

    parents = [
        track
        for track in candidates
        if track.category.shape == "panel"
        or (track.category.role == "object" and track in confirmed)
    ]
    parent_by_handle = assign_parts_to_parents(handles, parents)
    parents_with_handle: set[Track] = set()
    for handle, parent in parent_by_handle.items():
        pair_confidence = 1 - (1 - confidences[handle]) * (1 - confidences[parent])
        if pair_confidence >= MIN_PAIR_CONFIDENCE and find_relation_rule(
            "local", handle.label, parent.label
        ):
            confirmed.add(parent)
            # A door is evidence for one handle, but not for a second handle or for a knob.
            is_first_handle = handle.label == "handle" and parent not in parents_with_handle
            if handle in standalone or is_first_handle:
                confirmed.add(handle)
                parents_with_handle.add(parent)
    return confirmed - _find_locks(parent_by_handle) - _find_false_appliances(confirmed)


def _find_locks(parent_by_handle: Mapping[Track, Track]) -> set[Track]:
    """Return the "handles" under `MAX_LOCK_SIZE_M` whose parent also has a full-size handle."""
    pairs = [(part, parent) for part, parent in parent_by_handle.items() if part.label == "handle"]
    parents_with_handle = {
        parent for handle, parent in pairs if handle.box.size.max() > 2 * MAX_LOCK_SIZE_M
    }
    return {
        handle
        for handle, parent in pairs
        if handle.box.size.max() < MAX_LOCK_SIZE_M and parent in parents_with_handle
    }


def _find_false_appliances(tracks: set[Track]) -> set[Track]:
    """Return the appliances under 1.2 m tall with three or more cabinet panels: they are cabinets.

    Ovens are exempt, since an oven may have that many doors.
    """
    appliances = [
        track for track in tracks if track.category.family == "appliance" and track.label != "oven"
    ]
    panel_centers = [
        track.box.center for track in tracks if track.label in ("cabinet door", "drawer")
    ]
    pairs = find_nearby_pairs(panel_centers, [appliance.box for appliance in appliances], 0.03)
    panel_counts = Counter(appliances[appliance_index] for _, appliance_index, _ in pairs)
    return {
        appliance
        for appliance, panel_count in panel_counts.items()
        if panel_count >= 3 and appliance.box.size[1] < 1.2
    }


def _get_voted_category(track: Track) -> Category:
    """Return the category of `track.label`, which may differ from the first observation's."""
    if track.label == track.category.name:
        return track.category
    return get_category(track.label, track.category.role)


def _exclude_screen_content(
    tracks: Sequence[Track], confidences: Mapping[Track, float]
) -> list[Track]:
    """Drop the flat tracks that lie on a confident screen: they are part of its displayed image."""
    screens = [
        track
        for track in tracks
        if track.category.is_screen
        and confidences[track] >= track.category.min_standalone_confidence
    ]
    flat_tracks = [track for track in tracks if track.category.shape != "solid"]
    pairs = find_nearby_pairs(
        [track.box.center for track in flat_tracks], [screen.box for screen in screens], 0.05
    )
    screen_content = {
        flat_tracks[track_index]
        for track_index, screen_index, _ in pairs
        if _compute_covered_fraction(flat_tracks[track_index], screens[screen_index]) > 0.8
    }
    return [track for track in tracks if track not in screen_content]


def _suppress_overlapping_tracks(
    tracks: Sequence[Track], confidences: Mapping[Track, float]
) -> list[Track]:
    """Apply greedy 3D non-maximum suppression, ranked by total score times confidence.

    It resolves competing hypotheses for one location, such as a knob and a tap.
    """
    conflicts: dict[Track, list[Track]] = {track: [] for track in tracks}
    boxes = [track.box for track in tracks]
    for inner_index, outer_index, _ in find_nearby_pairs(
        [box.center for box in boxes], boxes, 0.15
    ):
        inner, outer = tracks[inner_index], tracks[outer_index]
        if inner is not outer and _is_conflicting(inner, outer, confidences[inner]):
            conflicts[inner].append(outer)
            conflicts[outer].append(inner)
    selected: dict[Track, None] = {}  # an ordered set
    for track in sorted(tracks, key=lambda track: -track.total_score * confidences[track]):
        if not any(other in selected for other in conflicts[track]):
            selected[track] = None
    return list(selected)


def _is_conflicting(inner: Track, outer: Track, inner_confidence: float) -> bool:
    """Whether `outer` covers so much of `inner` that the two cannot both exist."""
    # The boxes of adjacent panels overlap slightly. A rarely detected panel that overlaps more is
    # an outlier, so it has a lower threshold.
    is_weak = inner_confidence < 0.9 and inner.total_score < 0.4 * outer.total_score
    min_covered_fraction = 0.35 if is_weak and inner.category.family == "front" else 0.6
    if _compute_covered_fraction(inner, outer) < min_covered_fraction:
        return False
    if inner.category.family == outer.category.family:
        return True
    if {inner.category.family, outer.category.family} == {"front", "appliance"}:
        return False  # an appliance and its door
    # A much smaller instance is a part of the larger one, or is in front of it.
    is_similar_size = _compute_covered_fraction(outer, inner) > 0.25
    if inner.category.role == outer.category.role:
        return is_similar_size
    return is_similar_size and "panel" not in (inner.category.shape, outer.category.shape)


def _compute_covered_fraction(track: Track, covering_track: Track) -> float:
    """Return the fraction of the face area of `track` that lies within `covering_track`'s face."""
    axes = covering_track.box.axes
    are_panels = track.category.shape == covering_track.category.shape == "panel"
    if are_panels and track.box.axes[:, 2] @ axes[:, 2] < 0.8:
        return 0.0
    bounds, _ = project_bounds(track.box, track.truncation_mask, axes)
    covering_bounds, _ = project_bounds(covering_track.box, covering_track.truncation_mask, axes)
    lower, upper = intersect_bounds(bounds, covering_bounds)
    covered_area = (upper - lower)[:2].clip(0).prod()
    face_area = (bounds[1] - bounds[0])[:2].prod()
    return float(covered_area / max(face_area, 1e-6))
