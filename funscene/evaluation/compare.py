"""Compares two builds of one capture: their nodes, their edges and their costs."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from funscene.evaluation.matching import match_nodes
from funscene.memory.trace import TraceSpan
from funscene.scene.graph import Edge, Node, SceneGraph

MATCH_RADIUS_M = 0.1
MIN_CONFIDENCE_CHANGE = 0.15  # for an edge to be reported as changed


def compare_graphs(graph: SceneGraph, baseline: SceneGraph) -> dict[str, Any]:
    """Return the differences between `graph` and `baseline`, matching nodes by class and position.

    "nodes_gained" and "edges_gained" are only in `graph`, and "nodes_lost" and "edges_lost" only
    in `baseline`; each uses the ids of its own graph. "edges_changed" are the edges of `graph`
    whose confidence differs from the baseline's, which is in their field "was".
    """
    id_by_baseline_id = match_nodes(
        graph.nodes, baseline.nodes, _score_center_distance, MATCH_RADIUS_M
    )
    # Edges are keyed by their endpoints' ids in `graph`; an unmatched endpoint is "".
    edges_by_key = {(edge.element, edge.object): edge for edge in graph.edges}
    keyed_baseline_edges = [
        ((id_by_baseline_id.get(edge.element, ""), id_by_baseline_id.get(edge.object, "")), edge)
        for edge in baseline.edges
    ]
    baseline_confidences = {key: edge.confidence for key, edge in keyed_baseline_edges}

    gained_edges = [edge for key, edge in edges_by_key.items() if key not in baseline_confidences]
    lost_edges = [edge for key, edge in keyed_baseline_edges if key not in edges_by_key]
    changed_edges = {
        key: edge
        for key, edge in edges_by_key.items()
        if key in baseline_confidences
        and abs(edge.confidence - baseline_confidences[key]) > MIN_CONFIDENCE_CHANGE
    }
    changed_rows = _serialize_edges(graph, list(changed_edges.values()))
    return {
        "nodes_gained": _serialize_unmatched_nodes(graph, set(id_by_baseline_id.values())),
        "nodes_lost": _serialize_unmatched_nodes(baseline, id_by_baseline_id.keys()),
        "edges_gained": _serialize_edges(graph, gained_edges),
        "edges_lost": _serialize_edges(baseline, lost_edges),
        "edges_changed": [
            row | {"was": baseline_confidences[key]}
            for key, row in zip(changed_edges, changed_rows, strict=True)
        ],
    }


def summarize_build_costs(graph: SceneGraph, spans: Sequence[TraceSpan]) -> dict[str, Any]:
    """Return the size of `graph`, and the duration and model usage in its build's trace `spans`.

    "requests" counts the calls to language models, and "passes" the calls to all other models.
    """
    model_spans = [span for span in spans if span.type == "model"]
    # The input of a language model request is a list of messages.
    llm_spans = [span for span in model_spans if isinstance(span.input, list)]
    policy_names = dict.fromkeys(span.name for span in spans if span.type == "policy")
    return {
        "driver": ", ".join(policy_names) or "imported",
        "nodes": len(graph.nodes),
        "edges": len(graph.edges),
        "seconds": round(sum(span.seconds for span in spans if span.parent is None), 1),
        "requests": len(llm_spans),
        "tokens": sum(sum(span.tokens.values()) for span in llm_spans),
        "passes": len(model_spans) - len(llm_spans),
        "cached": sum(span.cached for span in model_spans),
    }


def _score_center_distance(node: Node, baseline_node: Node) -> float:
    radius_m = max(MATCH_RADIUS_M, 0.3 * max(node.size))
    return 1 - math.dist(node.center, baseline_node.center) / radius_m


def _serialize_unmatched_nodes(
    graph: SceneGraph, matched_ids: Collection[str]
) -> list[dict[str, Any]]:
    fields = {"id", "label", "description", "confidence"}
    return [node.model_dump(include=fields) for node in graph.nodes if node.id not in matched_ids]


def _serialize_edges(graph: SceneGraph, edges: Sequence[Edge]) -> list[dict[str, Any]]:
    """Return one row for each of `edges`, with the same fields as a node's row."""
    display_names = {node.id: f"{node.label} ({node.id})" for node in graph.nodes}
    return [
        {
            "id": edge.element,
            "label": f"{display_names[edge.element]} → {display_names[edge.object]}",
            "description": edge.relation,
            "confidence": edge.confidence,
        }
        for edge in edges
    ]
