"""Splits a "cabinet door" with vertically stacked horizontal handles into one drawer per handle."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from funscene.perception.fusion.track import Track, assign_parts_to_parents
from funscene.scene.geometry import OrientedBox

HANDLE_SPACING_RANGE_M = (0.08, 0.42)  # vertical, between the handles of adjacent drawers


def split_drawer_stacks(
    panels: Sequence[Track], handles: Sequence[Track], box_overrides: Mapping[Track, OrientedBox]
) -> dict[Track, list[OrientedBox]]:
    """Return, for each of `panels` that is a stack of drawers, their boxes from bottom to top.

    A panel's entry in `box_overrides` is used instead of its track's box.
    """
    handles_by_panel = defaultdict(list)
    for handle, panel in assign_parts_to_parents(handles, panels).items():
        handles_by_panel[panel].append(handle)
    stacks = {}
    for panel, panel_handles in handles_by_panel.items():
        if panel.label == "cabinet door" and len(panel_handles) > 1:
            box = box_overrides.get(panel, panel.box)
            if drawer_boxes := _split_between_handles(box, panel_handles):
                stacks[panel] = drawer_boxes
    return stacks


def _split_between_handles(box: OrientedBox, handles: Sequence[Track]) -> list[OrientedBox]:
    """Split `box` halfway between adjacent `handles`; empty if they are not stacked centrally."""
    width, height, _ = box.size
    offsets = (np.array([handle.box.center for handle in handles]) - box.center) @ box.axes
    handle_heights = np.sort(offsets[:, 1])
    spacings = np.diff(handle_heights)
    min_spacing_m, max_spacing_m = HANDLE_SPACING_RANGE_M
    are_horizontal = all(handle.box.size[0] > 0.8 * handle.box.size[1] for handle in handles)
    are_centered = np.abs(offsets[:, 0]).max() < 0.15 * width
    is_spacing_valid = min_spacing_m < spacings.min() and spacings.max() < max_spacing_m
    if not (are_horizontal and are_centered and is_spacing_valid):
        return []
    boundaries = [-height / 2, *(handle_heights[1:] - spacings / 2), height / 2]
    return [
        OrientedBox(
            center=box.center + box.axes[:, 1] * (bottom + top) / 2,
            size=np.array([width, top - bottom, box.size[2]]),
            axes=box.axes,
        )
        for bottom, top in pairwise(boundaries)
    ]
