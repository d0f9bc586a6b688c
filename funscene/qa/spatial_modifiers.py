"""Ranks nodes by position. Left and right are as seen by a person who faces the nodes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from funscene.qa.request import Relation
from funscene.relations.graph_index import GraphIndex
from funscene.relations.stacks_and_rows import ORDINALS, IndexGroups, find_stacks_and_rows
from funscene.scene.geometry import compute_facing_axes, normalize_vectors

POSITION_TOLERANCE_M = 0.05  # two knobs of one drawer are equally high
LATERAL_TOLERANCE_M = 0.15  # by which a thing may miss being straight above or below another
DEPTH_TOLERANCE_M = 0.35  # and further in depth: a door is well before the sink that it is under
NEAR_MARGIN_M = 0.45  # "the left switch by the door" is not only the very nearest
MAX_LANDMARKS = 64  # landmarks of one name that are weighed

IS_VERTICAL_BY_SIDE = {"top": [True], "bottom": [True], "left": [False], "right": [False]}

Scores = dict[str, float]


def rank_by_relation(
    layout: GraphIndex, ids: Sequence[str], relation: Relation, marks: Sequence[str]
) -> Scores:
    """The things that lie so towards any of `marks`. The nearer, the higher the score."""
    if not ids:
        return {}
    mine, theirs, up = layout.get_row_indices(ids), layout.get_row_indices(marks), layout.up
    if len(theirs) > MAX_LANDMARKS:
        from scipy.spatial import KDTree  # slow to import; few scenes need it

        paired = theirs[KDTree(layout.centers[theirs]).query(layout.centers[mine], [1, 2])[1]]
    else:
        paired = np.broadcast_to(theirs, (len(mine), len(theirs)))
    offsets = layout.centers[mine, None] - layout.centers[paired]
    rise, distance = offsets @ up, np.linalg.norm(offsets, axis=-1)
    run = np.sqrt((distance**2 - rise**2).clip(0))
    fits = distance > 0
    if relation in ("above", "below"):
        reach = np.linalg.norm(
            layout.edge_vectors - up[:, None] * (up @ layout.edge_vectors)[:, None], axis=1
        )
        half = reach.max(1) / 2
        slack = np.maximum(half[paired], half[mine, None]) + LATERAL_TOLERANCE_M
        behind = np.abs((offsets * layout.normals[mine, None]).sum(-1))
        beside = np.sqrt((run**2 - behind**2).clip(0))
        fits &= rise * (1 if relation == "above" else -1) > POSITION_TOLERANCE_M
        fits &= (beside < slack) & (behind < slack + DEPTH_TOLERANCE_M)
        distance = run + 0.3 * np.abs(rise)
    elif relation in ("left", "right"):
        facing = layout.normals[paired] + layout.normals[mine, None] * 0.5
        across = (offsets * normalize_vectors(np.cross(up, facing))).sum(-1)
        fits &= across * (1 if relation == "right" else -1) > POSITION_TOLERANCE_M
        distance = distance + np.abs(rise)
    elif relation == "opposite":
        fits &= (layout.normals[paired] * layout.normals[mine, None]).sum(-1) < -0.3
    nearest = np.where(fits, distance, np.inf).min(1)
    scores = nearest if relation == "far" else -nearest
    kept = np.isfinite(nearest)
    if relation == "near" and kept.any():
        kept &= nearest < nearest.min() + NEAR_MARGIN_M
    return {ids[n]: float(scores[n]) for n in np.flatnonzero(kept).tolist()}


def rank_by_position(layout: GraphIndex, ids: Sequence[str], places: Sequence[str]) -> Scores:
    """The things in these places; none when there are not that many."""
    scores = dict.fromkeys(ids, 0.0)
    rank = next((ORDINALS.index(place) for place in places if place in ORDINALS), None)
    sides = [p for p in places if p in ("top", "bottom", "left", "right", "middle")]
    if not sides and (rank is not None or "last" in places):
        sides = ["last" if "last" in places else "first"]
    # "The second upper door from the left": the ordinal goes with "from", or else the next side.
    after = [p for p in places[places.index(ORDINALS[rank]) :] if p in sides] if rank else []
    counted = ([side for side in sides if f"from {side}" in places] or after or sides)[:1]
    for side in sorted(sides, key=lambda side: side in counted):
        across = {"left", "right"} & set(sides)
        ways = IS_VERTICAL_BY_SIDE.get(side) or (
            [True] if across else [False] if len(sides) > 1 else [True, False]
        )
        found = _select_at_rank(layout, list(scores), side, ways, (rank or 0) * (side in counted))
        scores = {node_id: scores[node_id] + score for node_id, score in found.items()}
    for size in set(places) & {"largest", "smallest", "tallest", "shortest"} if scores else ():
        width, height = layout.sizes[layout.get_row_indices(list(scores))].T
        measure = height if size in ("tallest", "shortest") else np.sqrt(width * height)
        sign = 1 if size in ("largest", "tallest") else -1
        scores = {n: s + sign * float(m) for (n, s), m in zip(scores.items(), measure, strict=True)}
    return scores


def _select_at_rank(
    layout: GraphIndex, ids: list[str], side: str, ways: list[bool], rank: int
) -> Scores:
    """`ways` says whether to count up and down, along a row, or both."""
    if len(ids) < 2:
        return dict.fromkeys(ids, 0.0) if rank == 0 else {}
    rows = layout.get_row_indices(ids)
    centres, normals = layout.centers[rows], layout.normals[rows]
    stacks, abreast = _group_stacks_and_rows(layout, ids, rows)
    heights = -centres @ layout.up

    def along(members: list[int], upright: bool) -> np.ndarray:
        if upright:
            return heights[members]
        return centres[members] @ compute_facing_axes(normals[members].sum(0), layout.up)[:, 0]

    everyone = [list(range(len(ids)))]
    backwards = -1 if side in ("bottom", "right", "last") else 1
    # A stack or a row is counted by itself. Only where there is none are all counted together.
    for own_lines in (True, False):
        found: Scores = {}
        for upright in ways:
            overall = backwards * along(everyone[0], upright)
            extremity = (overall.min() - overall).tolist()
            groups = (stacks if upright else abreast) if own_lines else everyone
            for members in (group for group in groups if len(group) > 1):
                values = (
                    backwards * (heights[members] if upright else along(members, False))
                ).tolist()
                levels = _cluster_levels(values)
                wanted = len(levels) // 2 if side == "middle" else rank
                if len(levels) > max(wanted, 2 if side == "middle" else 1):
                    for member, value in zip(members, values, strict=True):
                        if 0 <= value - levels[wanted] <= POSITION_TOLERANCE_M:
                            near_end = extremity[member] * (side != "middle" and not rank)
                            found[ids[member]] = 0.3 * near_end + 0.01 * len(levels)
        if found:
            return found
    return dict.fromkeys(ids, 0.0) if rank == 0 else {}


def _cluster_levels(values: list[float]) -> list[float]:
    levels: list[float] = []
    for value in sorted(values):
        if not levels or value - levels[-1] > POSITION_TOLERANCE_M:
            levels.append(value)
    return levels


def _group_stacks_and_rows(
    layout: GraphIndex, ids: list[str], rows: np.ndarray
) -> tuple[IndexGroups, IndexGroups]:
    by_host: dict[str, list[int]] = defaultdict(list)
    for index, node_id in enumerate(ids):
        by_host[layout.parent_ids.get(node_id, node_id)].append(index)
    if len(by_host) <= len(ids) / 2:  # the knobs of a dresser are counted together
        return list(by_host.values()), list(by_host.values())
    kind = layout.nodes[ids[0]].kind
    return find_stacks_and_rows(
        layout.centers[rows], layout.sizes[rows], layout.normals[rows], layout.up, kind
    )
