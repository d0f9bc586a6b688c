"""Groups similar nodes into vertical stacks and horizontal rows, for ordinal references."""

from collections import defaultdict

import numpy as np

ORDINALS = (
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"
)  # fmt: skip
NEIGHBOR_COUNT = 8  # nearest neighbors tested for each node, including the node itself
MAX_GAP_M = {"object": 0.12, "element": 0.35}  # between adjacent members, by node kind

type IndexGroups = list[list[int]]


def find_stacks_and_rows(
    centers: np.ndarray, sizes: np.ndarray, normals: np.ndarray, up: np.ndarray, kind: str
) -> tuple[IndexGroups, IndexGroups]:
    """Return the stacks and the rows, each as a partition of the indices 0 to N - 1.

    `centers` is (N, 3), and the first two columns of `sizes` are widths and heights, in metres.
    `normals` is (N, 3), with zeros where unknown. `kind` is "object" or "element".
    """
    from scipy.spatial import KDTree  # deferred: slow to import, and most questions do not need it

    node_count = len(centers)
    _, neighbors = KDTree(centers).query(centers, range(1, min(NEIGHBOR_COUNT, node_count) + 1))
    sources = np.repeat(np.arange(node_count), neighbors.shape[1])
    targets = neighbors.ravel()
    offsets = centers[targets] - centers[sources]
    vertical_m = np.abs(offsets @ up)
    horizontal_m = np.sqrt((np.square(offsets).sum(1) - vertical_m**2).clip(0))
    mean_widths, mean_heights = (sizes[sources, :2] + sizes[targets, :2]).T / 2
    is_coplanar = np.abs((offsets * normals[sources]).sum(1)) < 0.12
    is_parallel = (normals[sources] * normals[targets]).sum(1) > 0.9
    is_same_stack = (
        is_coplanar
        & (horizontal_m < np.maximum(mean_widths / 2, 0.04))
        & (vertical_m < mean_heights + MAX_GAP_M[kind])
    )
    is_same_row = (
        is_coplanar
        & is_parallel
        & (vertical_m < np.maximum(mean_heights / 2, 0.04))
        & (horizontal_m < mean_widths + MAX_GAP_M[kind])
    )
    return (
        _find_connected_components(sources[is_same_stack], targets[is_same_stack], node_count),
        _find_connected_components(sources[is_same_row], targets[is_same_row], node_count),
    )


def _find_connected_components(
    sources: np.ndarray, targets: np.ndarray, node_count: int
) -> IndexGroups:
    """Return the components of the undirected graph with edges `sources[i]` to `targets[i]`."""
    from scipy.sparse import coo_array  # deferred, like KDTree
    from scipy.sparse.csgraph import connected_components

    adjacency = coo_array((np.ones(len(sources)), (sources, targets)), (node_count, node_count))
    _, component_labels = connected_components(adjacency, directed=False)
    components = defaultdict(list)
    for index, component_label in enumerate(component_labels.tolist()):
        components[component_label].append(index)
    return list(components.values())
