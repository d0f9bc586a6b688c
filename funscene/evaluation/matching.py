"""One-to-one bipartite matching of predicted nodes to ground-truth nodes."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial import ConvexHull, HalfspaceIntersection, KDTree

from funscene.ontology.categories import ANY_CATEGORY, CATEGORIES, match_category_names
from funscene.ontology.tokenization import tokenize_text
from funscene.scene.geometry import OrientedBox
from funscene.scene.graph import Node

# Scores a true node and a predicted node: at most about 1, and positive only if they may match.
type MatchScoreFunction = Callable[[Node, Node], float]


def get_node_classes(node: Node) -> set[str]:
    """Return the categories that `node.label` names, or else its normalized alternatives."""
    category_names = set(match_category_names(node.label, node.kind)) - {ANY_CATEGORY}
    return category_names or {" ".join(tokenize_text(part)) for part in node.label.split("/")}


def is_same_class(true_node: Node, predicted_node: Node) -> bool:
    """Whether `predicted_node` has the class of `true_node`, or a subclass of it.

    "ceiling light" matches "lamp". The shapes must be equal, so a part does not match its whole.
    """
    predicted_classes = get_node_classes(predicted_node)
    superclasses = {
        supercategory
        for name in predicted_classes & set(CATEGORIES)
        for supercategory in CATEGORIES[name].supercategories
        if CATEGORIES[supercategory].shape == CATEGORIES[name].shape
    }
    return true_node.kind == predicted_node.kind and bool(
        get_node_classes(true_node) & (predicted_classes | superclasses)
    )


def match_nodes(
    true_nodes: Sequence[Node],
    predicted_nodes: Sequence[Node],
    score_pair: MatchScoreFunction,
    radius_m: float,
) -> dict[str, str]:
    """Return the id of the matching true node by the id of each matched predicted node.

    The matching has the maximum number of pairs and, among those, the highest total of
    `score_pair`. Only pairs of one class whose centers are within `radius_m` plus twice the true
    node's diagonal are scored.
    """
    tree = KDTree(np.reshape([node.center for node in predicted_nodes], (-1, 3)))
    weights = np.zeros((len(true_nodes), len(predicted_nodes)))
    for row, true_node in enumerate(true_nodes):
        search_radius_m = radius_m + 2 * np.linalg.norm(true_node.size)
        for column in tree.query_ball_point(true_node.center, search_radius_m):
            candidate = predicted_nodes[column]
            if not is_same_class(true_node, candidate):
                continue
            if (score := score_pair(true_node, candidate)) > 0:
                # The offset makes one more pair outweigh any difference in scores.
                weights[row, column] = len(true_nodes) + score
    rows, columns = linear_sum_assignment(weights, maximize=True)
    return {
        predicted_nodes[column].id: true_nodes[row].id
        for row, column in zip(rows, columns, strict=True)
        if weights[row, column] > 0
    }


def compute_iou_3d(box: OrientedBox, other: OrientedBox) -> float:
    """Return the exact intersection over union of two boxes with arbitrary rotations."""
    if min(box.size.min(), other.size.min()) <= 0:
        return 0.0
    # The intersection of 12 half-spaces, `normals @ x <= limits`. The origin is the center of
    # `box`, which preserves precision far from the world's origin.
    normals = np.vstack([box.axes.T, -box.axes.T, other.axes.T, -other.axes.T])
    offset = (other.center - box.center) @ other.axes
    limits = np.r_[box.size / 2, box.size / 2, other.size / 2 + offset, other.size / 2 - offset]
    # Qhull needs a strictly interior point: use the center of the largest inscribed ball (the
    # Chebyshev center).
    solution = linprog([0, 0, 0, -1], np.c_[normals, np.ones(12)], limits, bounds=(None, None)).x
    interior_point, ball_radius = solution[:3], solution[3]
    if ball_radius < 1e-6:
        return 0.0
    vertices = HalfspaceIntersection(np.c_[normals, -limits], interior_point).intersections
    intersection_volume = ConvexHull(vertices, qhull_options="QJ").volume
    union_volume = box.size.prod() + other.size.prod() - intersection_volume
    return float(intersection_volume / union_volume)
