"""The strict metric: precision and recall under one-to-one matching, pose errors and calibration.

Unlike the paper's metric, it penalizes what makes a robot fail: duplicate or misplaced nodes, and
miscalibrated edge confidences.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from funscene.evaluation.ground_truth import GroundTruth
from funscene.evaluation.matching import (
    compute_iou_3d,
    get_node_classes,
    is_same_class,
    match_nodes,
)
from funscene.evaluation.metric_accumulator import MetricAccumulator
from funscene.scene.geometry import normalize_vectors
from funscene.scene.graph import Node, SceneGraph

MIN_IOU = 0.25
MIN_EDGE_CONFIDENCE = 0.5
OBJECT_TOLERANCE_FRACTION = 0.25  # the allowed error of an object's center, over its diagonal
CALIBRATION_BIN_COUNT = 5
EPSILON = 1e-9  # makes thresholds inclusive despite rounding errors

# The three counts of each class. The values are field names in the report.
GROUND_TRUTH = "true"
PREDICTED = "found"
TRUE_POSITIVE = "right"


def accumulate_strict_metrics(
    accumulator: MetricAccumulator, graph: SceneGraph, truth: GroundTruth, tolerance_m: float
) -> None:
    """Add the counts and errors of the predicted `graph` to `accumulator`.

    Nodes are matched twice: by center distance, within `tolerance_m` (or more, for a large
    object), and by IoU. Edges and pose errors use the matching by distance.
    """
    max_x = np.inf if truth.unlabeled_beyond_x is None else truth.unlabeled_beyond_x
    predicted_nodes = [node for node in graph.nodes if node.center[0] <= max_x]
    if truth.points_only:
        predicted_nodes = [node for node in predicted_nodes if node.kind == "element"]

    def score_distance(true_node: Node, predicted_node: Node) -> float:
        max_distance_m = tolerance_m
        if true_node.kind == "object":
            diagonal_m = float(np.linalg.norm(true_node.size))
            max_distance_m = max(tolerance_m, OBJECT_TOLERANCE_FRACTION * diagonal_m)
        return 1 + EPSILON - _compute_center_distance_m(true_node, predicted_node) / max_distance_m

    def score_iou(true_node: Node, predicted_node: Node) -> float:
        return compute_iou_3d(true_node.to_box(), predicted_node.to_box()) - MIN_IOU + EPSILON

    distance_matches = match_nodes(truth.graph.nodes, predicted_nodes, score_distance, tolerance_m)
    _accumulate_node_counts(accumulator, "by_distance", predicted_nodes, truth, distance_matches)
    _accumulate_pose_errors(accumulator, predicted_nodes, truth, distance_matches)
    if not truth.points_only:
        iou_matches = match_nodes(truth.graph.nodes, predicted_nodes, score_iou, radius_m=0)
        _accumulate_node_counts(accumulator, "by_iou", predicted_nodes, truth, iou_matches)
        _accumulate_edge_counts(accumulator, graph, truth.graph, distance_matches)


def summarize_strict_metrics(accumulator: MetricAccumulator) -> dict[str, Any]:
    """Return the "strict" section of the report: scores by class, pose errors and calibration."""
    summary: dict[str, Any] = {}
    for table in ("by_distance", "by_iou", "edges"):
        groups = {key[1] for key in accumulator.counts if key[0] == table}
        summary[table] = {
            group: _compute_precision_and_recall(accumulator, table, group)
            for group in sorted(groups, key=lambda group: (group.startswith("all"), group))
        }
    for name in ("position_m", "normal_degrees"):
        if errors := accumulator.samples.get(name):
            summary[name] = {
                "median": round(float(np.median(errors)), 4),
                "worst": round(max(errors), 4),
            }
    if "confidence" in accumulator.samples:
        summary["calibration"] = compute_calibration(
            np.array(accumulator.samples["confidence"], float),
            np.array(accumulator.samples["is_correct"], float),
        )
    return summary


def compute_calibration(confidences: np.ndarray, is_correct: np.ndarray) -> dict[str, Any]:
    """Return the reliability bins and the expected calibration error (ECE) of N edges.

    `confidences` and `is_correct` (0 or 1) are both (N,). The ECE is the difference between a
    bin's mean confidence and its accuracy, averaged over the edges. Empty bins are omitted.
    """
    bin_indices = np.minimum(
        np.floor(confidences * CALIBRATION_BIN_COUNT + EPSILON), CALIBRATION_BIN_COUNT - 1
    )
    bins = []
    calibration_error = 0.0
    for bin_index in np.unique(bin_indices):
        is_in_bin = bin_indices == bin_index
        mean_confidence = float(confidences[is_in_bin].mean())
        accuracy = float(is_correct[is_in_bin].mean())
        bins.append(
            {
                "edges": int(is_in_bin.sum()),
                "confidence": round(mean_confidence, 4),
                "right": round(accuracy, 4),
            }
        )
        calibration_error += abs(mean_confidence - accuracy) * is_in_bin.mean()
    return {"bins": bins, "error": round(float(calibration_error), 4)}


def _accumulate_node_counts(
    accumulator: MetricAccumulator,
    table: str,
    predicted_nodes: Sequence[Node],
    truth: GroundTruth,
    matches: Mapping[str, str],
) -> None:
    """Count nodes by class in `table`. `matches` maps predicted ids to true ids."""
    true_nodes = {node.id: node for node in truth.graph.nodes}
    class_examples = {node.label: node for node in truth.graph.nodes}.values()

    def count_node(node: Node, count_name: str) -> None:
        for group in (_format_class_name(node), f"all {node.kind}s"):
            accumulator.increment_count(table, group, count_name)

    for node in truth.graph.nodes:
        if node.id not in truth.optional_node_ids:
            count_node(node, GROUND_TRUTH)
    for node in predicted_nodes:
        if node.id not in matches:
            # Count a false positive under a true class that it could have matched, if any.
            compatible = (example for example in class_examples if is_same_class(example, node))
            count_node(next(compatible, node), PREDICTED)
        elif matches[node.id] not in truth.optional_node_ids:
            count_node(true_nodes[matches[node.id]], PREDICTED)
            count_node(true_nodes[matches[node.id]], TRUE_POSITIVE)


def _accumulate_pose_errors(
    accumulator: MetricAccumulator,
    predicted_nodes: Sequence[Node],
    truth: GroundTruth,
    matches: Mapping[str, str],
) -> None:
    """Record the position and normal errors of the matched elements that are not optional."""
    true_nodes = {node.id: node for node in truth.graph.nodes}
    for node in predicted_nodes:
        true_id = matches.get(node.id)
        if node.kind != "element" or true_id is None or true_id in truth.optional_node_ids:
            continue
        true_node = true_nodes[true_id]
        accumulator.record_sample("position_m", _compute_center_distance_m(true_node, node))
        if true_node.normal and node.normal:
            cosine = normalize_vectors(true_node.normal) @ normalize_vectors(node.normal)
            angle_degrees = float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
            accumulator.record_sample("normal_degrees", angle_degrees)


def _accumulate_edge_counts(
    accumulator: MetricAccumulator,
    graph: SceneGraph,
    true_graph: SceneGraph,
    matches: Mapping[str, str],
) -> None:
    """Match edges greedily by descending confidence, and count them by edge kind."""
    part_of_ids = {node.id: node.part_of for node in graph.nodes}
    unmatched_kinds = {(edge.element, edge.object): edge.kind for edge in true_graph.edges}
    for kind in unmatched_kinds.values():
        for group in (kind, "all"):
            accumulator.increment_count("edges", group, GROUND_TRUTH)
    for edge in sorted(graph.edges, key=lambda edge: -edge.confidence):
        # Ground truth often links to the dresser where the prediction links to its drawer.
        true_pairs = [
            (matches.get(edge.element, ""), matches.get(object_id or "", ""))
            for object_id in (edge.object, part_of_ids[edge.object])
        ]
        true_kind = next(
            (unmatched_kinds.pop(pair) for pair in true_pairs if pair in unmatched_kinds), None
        )
        is_correct = true_kind is not None
        accumulator.record_sample("confidence", edge.confidence)
        accumulator.record_sample("is_correct", is_correct)
        if edge.confidence >= MIN_EDGE_CONFIDENCE:
            for group in (true_kind or edge.kind, "all"):
                accumulator.increment_count("edges", group, PREDICTED)
                accumulator.increment_count("edges", group, TRUE_POSITIVE, count=is_correct)


def _compute_precision_and_recall(
    accumulator: MetricAccumulator, table: str, group: str
) -> dict[str, Any]:
    counts = {
        name: accumulator.counts[table, group, name]
        for name in (GROUND_TRUTH, PREDICTED, TRUE_POSITIVE)
    }
    true_positive_key = (table, group, TRUE_POSITIVE)
    return counts | {
        "precision": accumulator.compute_ratio(true_positive_key, (table, group, PREDICTED)),
        "recall": accumulator.compute_ratio(true_positive_key, (table, group, GROUND_TRUTH)),
        "f1": round(2 * counts[TRUE_POSITIVE] / (counts[GROUND_TRUTH] + counts[PREDICTED]), 4),
    }


def _compute_center_distance_m(node: Node, other: Node) -> float:
    return float(np.linalg.norm(np.subtract(node.center, other.center)))


def _format_class_name(node: Node) -> str:
    return " / ".join(sorted(get_node_classes(node)))
