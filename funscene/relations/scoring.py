"""Scores element-object pairs from a rule about their labels, and from their geometry."""

import heapq
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from funscene.ontology.categories import RelationRule, match_category_names
from funscene.relations.belief_propagation import Proposal
from funscene.relations.candidates import CandidatePair, Candidates
from funscene.relations.node_rows import NodeRow

MIN_ODDS = 0.05
# An element this far inside a face is on that face, and not on an adjacent one.
UNAMBIGUOUS_INSET_M = 0.04
# A rule with a longer reach is for elements beside their object, such as taps.
MAX_SURFACE_MOUNTED_REACH_M = 0.1
MAX_TARGETS_PER_ELEMENT = 6
STORY_HEIGHT_M = 2.3
WALL_THICKNESS_M = 0.3
MAX_SAME_WALL_OFFSET_M = 0.6

type RuleFinder = Callable[[str, str], RelationRule | None]  # Takes an element and an object label.


def propose_local_edges(candidates: Candidates, find_rule: RuleFinder) -> list[Proposal]:
    """Score each of `candidates.pairs` for which `find_rule` has a rule, by its gap and inset."""
    rows = {row.id: row for row in candidates.elements + candidates.objects}
    proposals: dict[tuple[str, str], Proposal] = {}
    rule_odds: dict[tuple[str, str], float] = {}
    for pair in candidates.pairs or []:
        target = rows[pair.object]
        if rule := find_rule(rows[pair.element].label, target.label):
            odds = rule.compute_odds(pair.gap_m) * _compute_inset_factor(pair, target, rule)
            if odds > MIN_ODDS:
                evidence = f"{pair.gap_m * 100:.0f} cm from its surface"
                key = pair.element, pair.object
                proposals[key] = _create_proposal(*key, rule, odds, evidence)
                rule_odds[key] = rule.odds
    # An object and its own part are not competing hypotheses, so the stronger rule decides: a
    # handle belongs to an oven's door, and a knob to the oven.
    for part_key in list(proposals):
        element_id, part_id = part_key
        parent_key = element_id, rows[part_id].part_of or ""
        if part_key in proposals and parent_key in proposals:
            del proposals[parent_key if rule_odds[part_key] >= rule_odds[parent_key] else part_key]
    return list(proposals.values())


def propose_remote_edges(candidates: Candidates, find_rule: RuleFinder) -> list[Proposal]:
    """Return the best `MAX_TARGETS_PER_ELEMENT` proposals for each of `candidates.elements`.

    Scores the nearest objects of each label for which `find_rule` has a rule.
    """
    rows_by_label = defaultdict(list)
    for row in candidates.objects:
        rows_by_label[row.label].append(row)
    trees = {label: KDTree([row.position for row in rows]) for label, rows in rows_by_label.items()}

    proposals = []
    for element in candidates.elements:
        element_proposals = []
        for label, rows in rows_by_label.items():
            rule = find_rule(element.label, label)
            if rule is None:
                continue
            ranks = range(1, min(MAX_TARGETS_PER_ELEMENT, len(rows)) + 1)
            for distance_m, index in zip(*trees[label].query(element.position, ranks), strict=True):
                target = rows[index]
                factor, placement = _compute_placement_factor(element, target, rule)
                odds = factor * rule.compute_odds(max(0, distance_m - max(target.size) / 2))
                if odds > MIN_ODDS:
                    evidence = f"{distance_m:.1f} m apart{placement}; no wiring was seen"
                    element_proposals.append(
                        _create_proposal(element.id, target.id, rule, odds, evidence)
                    )
        proposals += heapq.nlargest(
            MAX_TARGETS_PER_ELEMENT, element_proposals, key=lambda proposal: proposal.score
        )
    return proposals


def _create_proposal(
    element_id: str, object_id: str, rule: RelationRule, odds: float, evidence: str
) -> Proposal:
    score = round(odds / (1 + odds), 4)
    return Proposal(
        element=element_id, object=object_id, relation=rule.relation, evidence=evidence, score=score
    )


def _compute_inset_factor(pair: CandidatePair, target: NodeRow, rule: RelationRule) -> float:
    """Return a factor on the odds that grows with the element's inset in `target`'s outline."""
    relative_inset = pair.inset_m / UNAMBIGUOUS_INSET_M
    if pair.inset_m < 0:
        return 0.7 * (8**relative_inset if rule.reach_m < MAX_SURFACE_MOUNTED_REACH_M else 1)
    # Where two outlines overlap, prefer the object in which the element is more central.
    centrality = min(1, 2 * pair.inset_m / max(sorted(target.size)[1], 0.01))
    return float(0.7 * 2 ** (min(1, relative_inset) / 2 + 2 * centrality))


def _compute_placement_factor(
    element: NodeRow, target: NodeRow, rule: RelationRule
) -> tuple[float, str]:
    """Return a factor on the odds for stories and walls, and a suffix for the evidence text."""
    offset = np.subtract(target.position, element.position)
    is_ceiling_light = "ceiling light" in match_category_names(target.label, "object")
    is_on_lower_ceiling = is_ceiling_light and offset[2] < -0.2
    if is_on_lower_ceiling or abs(offset[2]) - target.size[1] / 2 > STORY_HEIGHT_M:
        return 0.05, ", on another storey"
    if element.facing:
        wall_offset_m = offset[:2] @ element.facing
        if wall_offset_m < -WALL_THICKNESS_M - target.size[2] / 2:
            # A cord does not cross a wall, but a bathroom's switch may be outside the bathroom.
            return (0.02 if rule.corded else 0.25), ", in another room"
        if rule.corded and wall_offset_m < MAX_SAME_WALL_OFFSET_M:
            return 1.5, ", along the same wall"
    return 1, ""
