"""Loopy belief propagation: turns independent pair scores into jointly consistent confidences.

With three switches and three lamps, each of the nine pairs may score highly, although they cannot
all be connected. Each candidate edge is therefore a binary variable in a factor graph, with a
unary factor for its odds and a cardinality factor at each node that several edges share. An
edge's confidence is its marginal probability, computed by damped sum-product message passing.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from funscene.ontology.categories import get_cardinality_prior
from funscene.prompts.replies import Sentence

MAX_ODDS = 199  # caps the probability of an inferred edge at 0.995
MAX_ITERATIONS = 60
CONVERGENCE_TOLERANCE = 1e-5  # on the largest change of a message, in log odds

# Not `type` aliases, which pydantic would turn into references in the tools' JSON schemas.
EdgeKind = Literal["local", "remote"]
Relation = Annotated[
    Sentence, Field(min_length=1, description="The action and its effect: 'pull to open or close'.")
]

# The indices of the edges that share a node, and the weight of each active edge after the first.
type CardinalityFactor = tuple[np.ndarray, float]


# A candidate edge with an independent score. Its JSON schema is sent to the language model, so a
# docstring here would become part of the prompt, as the field descriptions are.
class Proposal(BaseModel, extra="forbid"):
    element: str = Field(description="The id of the part that is operated.")
    object: str = Field(description="The id of the object that it acts on.")
    relation: Relation
    evidence: Sentence = Field("", description="Why, in a few words.")
    score: float = Field(
        ge=0, le=1, description="The chance that this pair is right, were there no rival to it."
    )


def compute_joint_confidences(
    proposals: Sequence[Proposal], edge_kind: EdgeKind, labels: Mapping[str, str]
) -> np.ndarray:
    """Return the (N,) marginal probabilities of `proposals`, which are all of `edge_kind`.

    `labels` maps each element's id to its label, which selects its cardinality prior.
    """
    scores = np.array([proposal.score for proposal in proposals])
    odds = np.minimum(scores / (1 - scores).clip(1e-9), MAX_ODDS)
    endpoint_weights: list[dict[Hashable, float]]
    if edge_kind == "remote":
        endpoint_weights = [
            get_remote_endpoint_weights(proposal.element, labels[proposal.element], proposal.object)
            for proposal in proposals
        ]
    else:
        # An element is mounted on at most one object, but an object may have many elements.
        endpoint_weights = [{proposal.element: 0} for proposal in proposals]
    return compute_marginals(odds, build_cardinality_factors(endpoint_weights))


def get_remote_endpoint_weights(
    element_id: str, element_label: str, object_id: str
) -> dict[Hashable, float]:
    """Map both endpoints of a remote edge to the prior weight of an extra edge at that endpoint.

    The object's endpoint includes the resource that the element supplies, so that only elements
    that supply the same resource compete for an object.
    """
    prior = get_cardinality_prior(element_label)
    return {
        element_id: prior.extra_target_weight,
        (object_id, prior.resource): prior.extra_source_weight,
    }


def build_cardinality_factors(
    endpoint_weights: Sequence[Mapping[Hashable, float]],
) -> list[CardinalityFactor]:
    """Return one factor for each endpoint that several edges share.

    `endpoint_weights[i]` maps each endpoint of edge i to the weight of an extra edge there. If
    edges give different weights for one endpoint, the last is used.
    """
    edge_indices: dict[Hashable, list[int]] = defaultdict(list)
    weights: dict[Hashable, float] = {}
    for edge_index, edge_weights in enumerate(endpoint_weights):
        for endpoint, weight in edge_weights.items():
            edge_indices[endpoint].append(edge_index)
            weights[endpoint] = weight
    return [
        (np.array(indices), weights[endpoint])
        for endpoint, indices in edge_indices.items()
        if len(indices) > 1
    ]


def compute_marginals(odds: np.ndarray, factors: Sequence[CardinalityFactor]) -> np.ndarray:
    """Return the (N,) marginal probability of each edge, from its prior `odds` (N,).

    A factor `(edge_indices, weight)` has the value `weight ** (k - 1)` if k > 0 of its edges are
    active, and 1 if none is. The result is exact if the factor graph has no cycle.
    """
    if not factors:
        return odds / (1 + odds)
    # These arrays have one entry for each message, that is, for each (factor, edge) pair.
    edge_indices = np.concatenate([indices for indices, _ in factors])
    factor_indices = np.repeat(np.arange(len(factors)), [len(indices) for indices, _ in factors])
    weights = np.array([max(weight, 1e-9) for _, weight in factors])[factor_indices]
    messages = np.zeros(len(edge_indices))  # from the factor to the edge, in log odds
    beliefs = odds
    for _ in range(MAX_ITERATIONS):
        log_terms = np.log1p(weights * beliefs[edge_indices] / np.exp(messages))
        log_products = np.bincount(factor_indices, log_terms)[factor_indices] - log_terms
        # With P = exp(log_products), the product over the factor's other edges, the factor sums
        # to P if this edge is active, and to 1 + (P - 1) / weight if it is not.
        new_messages = -np.log(np.exp(-log_products) - np.expm1(-log_products) / weights)
        max_change = np.abs(new_messages - messages).max()
        messages = (messages + new_messages) / 2  # damping
        beliefs = odds * np.exp(np.bincount(edge_indices, messages, len(odds)))
        if max_change < CONVERGENCE_TOLERANCE:
            break
    return beliefs / (1 + beliefs)
