"""Compares the nodes and edges of a built graph with known elements."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def match_elements_to_nodes(true_elements, nodes, tolerance_m):
    """Return {element name: node} for the one-to-one matching with the least center distance.

    Each of `true_elements` is a dict with "name" and "center". An element with no node within
    `tolerance_m` is omitted.
    """
    if not true_elements or not nodes:
        return {}
    true_centers = np.array([element["center"] for element in true_elements])
    distances_m = np.linalg.norm(true_centers[:, None] - [node.center for node in nodes], axis=2)
    rows, columns = linear_sum_assignment(np.where(distances_m <= tolerance_m, distances_m, 1e3))
    return {
        true_elements[row]["name"]: nodes[column]
        for row, column in zip(rows, columns, strict=True)
        if distances_m[row, column] <= tolerance_m
    }


def get_parent_nodes(graph):
    """Return, by element id, the object node of the element's local edge."""
    nodes = {node.id: node for node in graph.nodes}
    return {edge.element: nodes[edge.object] for edge in graph.edges if edge.kind == "local"}
