"""Updates the confidences of inferred remote edges after an edge is confirmed or removed."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from funscene.relations.belief_propagation import (
    MAX_ODDS,
    CardinalityFactor,
    build_cardinality_factors,
    compute_marginals,
    get_remote_endpoint_weights,
)
from funscene.scene.graph import Edge, Node

# A confirmed switch-lamp edge multiplies by this factor the odds that the neighboring switches and
# lamps are also connected to each other, and not to unobserved devices.
PAIRING_GAIN = 4.0
FITTING_ITERATIONS = 12
# Steps through shared endpoints. Farther away, the change is below the stored precision.
NEIGHBORHOOD_HOPS = 3
MIN_CONFIDENCE = 0.01
MAX_CONFIDENCE = 0.99


def update_edge_posteriors(
    edges: Sequence[Edge],
    removed_edges: Sequence[Edge],
    confirmed_edge: Edge | None,
    nodes: Mapping[str, Node],
) -> list[Edge]:
    """Return `edges` without `removed_edges`, with updated confidences for competing edges.

    `removed_edges` are matched by identity. `confirmed_edge` is an edge now known to exist; it is
    not added to the result. `nodes` maps ids to nodes. Only inferred remote edges near those edges
    change, and they are copied, not modified.
    """
    removed_ids = set(map(id, removed_edges))
    remaining_edges = [edge for edge in edges if id(edge) not in removed_ids]
    observed_edges = [
        edge for edge in [*removed_edges, confirmed_edge] if edge and edge.kind == "remote"
    ]
    affected_edges = [
        edge
        for edge in _find_neighboring_edges(edges, observed_edges, nodes)
        if edge.source == "inferred"
    ]
    if not affected_edges:
        return remaining_edges

    odds = _fit_prior_odds(affected_edges, nodes)
    odds = odds[np.array([id(edge) not in removed_ids for edge in affected_edges])]
    affected_edges = [edge for edge in affected_edges if id(edge) not in removed_ids]
    gain = 1.0
    if confirmed_edge:
        gain = PAIRING_GAIN
        confirmed_endpoints = _get_endpoint_weights(confirmed_edge, nodes).keys()
        for index, edge in enumerate(affected_edges):
            for endpoint, weight in _get_endpoint_weights(edge, nodes).items():
                # At an endpoint of the confirmed edge, any other edge would be an extra one.
                odds[index] *= weight if endpoint in confirmed_endpoints else gain
    marginals = compute_marginals(odds, _build_factors(affected_edges, nodes, gain))
    confidences = marginals.clip(MIN_CONFIDENCE, MAX_CONFIDENCE).round(3).tolist()
    updated_edges = {
        id(edge): edge.model_copy(update={"confidence": confidence})
        for edge, confidence in zip(affected_edges, confidences, strict=True)
    }
    return [updated_edges.get(id(edge), edge) for edge in remaining_edges]


def _find_neighboring_edges(
    edges: Sequence[Edge], start_edges: Sequence[Edge], nodes: Mapping[str, Node]
) -> list[Edge]:
    """Return the remote `edges` within `NEIGHBORHOOD_HOPS` of `start_edges`, breadth first."""
    edges_by_endpoint = defaultdict(list)
    for edge in edges:
        if edge.kind == "remote":
            for endpoint in _get_endpoint_weights(edge, nodes):
                edges_by_endpoint[endpoint].append(edge)
    visited: dict[int, Edge] = {}
    frontier = start_edges
    for _ in range(NEIGHBORHOOD_HOPS):
        frontier = [
            neighbor
            for edge in frontier
            for endpoint in _get_endpoint_weights(edge, nodes)
            for neighbor in edges_by_endpoint.pop(endpoint, ())
        ]
        visited |= {id(edge): edge for edge in frontier}
    return list(visited.values())


def _fit_prior_odds(edges: Sequence[Edge], nodes: Mapping[str, Node]) -> np.ndarray:
    """Return the (N,) prior odds for which belief propagation gives the edges' confidences.

    The odds are not stored in the graph, so they are recovered by damped fixed-point iteration.
    """
    confidences = np.array([edge.confidence for edge in edges])
    confidences = confidences.clip(1e-3, MAX_ODDS / (MAX_ODDS + 1))
    target_odds = confidences / (1 - confidences)
    factors = _build_factors(edges, nodes, gain=1)
    odds = target_odds.copy()
    for _ in range(FITTING_ITERATIONS):
        marginals = compute_marginals(odds, factors)
        odds *= np.sqrt(target_odds * (1 - marginals) / marginals)
    return odds


def _build_factors(
    edges: Sequence[Edge], nodes: Mapping[str, Node], gain: float
) -> list[CardinalityFactor]:
    """Return the cardinality factors of `edges`, with each weight divided by `gain`."""
    factors = build_cardinality_factors([_get_endpoint_weights(edge, nodes) for edge in edges])
    return [(edge_indices, weight / gain) for edge_indices, weight in factors]


def _get_endpoint_weights(edge: Edge, nodes: Mapping[str, Node]) -> dict[Hashable, float]:
    return get_remote_endpoint_weights(edge.element, nodes[edge.element].label, edge.object)
