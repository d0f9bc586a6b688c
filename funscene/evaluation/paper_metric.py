"""Recall@K of nodes and triplets, as the paper's evaluator computes it.

The metric has no precision and no one-to-one matching, ignores confidences, and accepts any
overlap between two boxes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from funscene.evaluation.ground_truth import GroundTruth
from funscene.evaluation.metric_accumulator import MetricAccumulator
from funscene.scene.graph import Node, SceneGraph

NODE_K_VALUES = (3, 10)
TRIPLET_K_VALUES = (5, 10)

type EncodeFunction = Callable[[Sequence[str]], np.ndarray]  # N texts to (N, D) unit vectors


def rank_texts_by_similarity(
    queries: set[str], vocabulary: Sequence[str], encode: EncodeFunction
) -> dict[str, dict[str, int]]:
    """Return, for each of `queries`, the rank of each text of `vocabulary` by cosine similarity.

    Ranks start at 1. A text that occurs twice in `vocabulary` gets its better rank.
    """
    if not queries or not vocabulary:
        return {query: {} for query in queries}
    sorted_queries = sorted(queries)
    orders = np.argsort(-encode(sorted_queries) @ encode(vocabulary).T, kind="stable")
    return {
        query: {vocabulary[index]: rank for rank, index in reversed(list(enumerate(order, 1)))}
        for query, order in zip(sorted_queries, orders.tolist(), strict=True)
    }


def accumulate_paper_metrics(
    accumulator: MetricAccumulator,
    graph: SceneGraph,
    truth: GroundTruth,
    encode_labels: EncodeFunction,
    encode_relations: EncodeFunction,
) -> None:
    """Add the node and triplet counts of the predicted `graph` to `accumulator`.

    If `truth` has no benchmark vocabularies, its own labels and relations are ranked instead.
    """
    retrievals = _retrieve_nodes(graph, truth, encode_labels)
    for true_node in truth.graph.nodes:
        best_rank = min(retrievals[true_node.id].values(), default=np.inf)
        for group in (true_node.kind, "all"):
            accumulator.increment_count("paper", group)
            for k in NODE_K_VALUES:
                accumulator.increment_count("paper", group, str(k), count=best_rank <= k)

    vocabulary = truth.relations or sorted({edge.relation for edge in truth.graph.edges})
    relation_ranks = rank_texts_by_similarity(
        {edge.relation for edge in graph.edges}, vocabulary, encode_relations
    )
    edges_by_element = defaultdict(list)
    for edge in graph.edges:
        edges_by_element[edge.element].append(edge)
    for true_edge in truth.graph.edges:
        accumulator.increment_count("paper", "triplet")
        for k in TRIPLET_K_VALUES:
            associated_edges = [
                edge
                for element_id, element_rank in retrievals[true_edge.element].items()
                for edge in edges_by_element[element_id]
                if max(element_rank, retrievals[true_edge.object].get(edge.object, np.inf)) <= k
            ]
            has_relation = any(
                relation_ranks[edge.relation].get(true_edge.relation, np.inf) <= k
                for edge in associated_edges
            )
            is_associated = bool(associated_edges)
            accumulator.increment_count("paper", "association", str(k), count=is_associated)
            accumulator.increment_count("paper", "triplet", str(k), count=has_relation)


def summarize_paper_metrics(accumulator: MetricAccumulator) -> dict[str, Any]:
    """Return each of the paper's recalls as {"R@K": value}; a value is None if it is undefined."""

    def compute_recalls(
        group: str, total_group: str, k_values: Sequence[int]
    ) -> dict[str, float | None]:
        return {
            f"R@{k}": accumulator.compute_ratio(("paper", group, str(k)), ("paper", total_group))
            for k in k_values
        }

    return {
        "objects": compute_recalls("object", "object", NODE_K_VALUES),
        "elements": compute_recalls("element", "element", NODE_K_VALUES),
        "nodes": compute_recalls("all", "all", NODE_K_VALUES),
        "node_association": compute_recalls("association", "triplet", TRIPLET_K_VALUES),
        # Conditional on both nodes being retrieved at the same K.
        "edge_prediction": {
            f"R@{k}": accumulator.compute_ratio(
                ("paper", "triplet", str(k)), ("paper", "association", str(k))
            )
            for k in TRIPLET_K_VALUES
        },
        "triplets": compute_recalls("triplet", "triplet", TRIPLET_K_VALUES),
    }


def _retrieve_nodes(
    graph: SceneGraph, truth: GroundTruth, encode_labels: EncodeFunction
) -> dict[str, dict[str, float]]:
    """Return {true id: {id of an overlapping predicted node: the true label's rank for it}}."""
    # The paper's evaluator ignores predicted nodes that have no edge.
    endpoint_ids = {node_id for edge in graph.edges for node_id in (edge.element, edge.object)}
    predicted_nodes = [node for node in graph.nodes if node.id in endpoint_ids]
    true_nodes = truth.graph.nodes
    vocabulary = truth.labels or sorted({node.label for node in true_nodes})
    label_ranks = rank_texts_by_similarity(
        {node.label for node in predicted_nodes}, vocabulary, encode_labels
    )
    lower, upper = _compute_axis_aligned_bounds(predicted_nodes)
    retrievals: dict[str, dict[str, float]] = {}
    for true_node, true_lower, true_upper in zip(
        true_nodes, *_compute_axis_aligned_bounds(true_nodes), strict=True
    ):
        is_overlapping = (np.minimum(upper, true_upper) > np.maximum(lower, true_lower)).all(1)
        retrievals[true_node.id] = {
            node.id: label_ranks[node.label].get(true_node.label, np.inf)
            for node in compress(predicted_nodes, is_overlapping)
        }
    return retrievals


def _compute_axis_aligned_bounds(nodes: Sequence[Node]) -> np.ndarray:
    """Return the (2, N, 3) world-aligned lower and upper bounds, which the evaluator compares."""
    corners = np.reshape([node.to_box().compute_corners() for node in nodes], (-1, 8, 3))
    return np.stack([corners.min(1), corners.max(1)])
