"""Exports a Spark-DSG, Hydra's scene graph format. Objects and elements share its object layer."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from funscene.export.export_data import ExportData, Fields, serialize_edge, serialize_node
from funscene.scene.errors import RequestError
from funscene.scene.geometry import normalize_vectors
from funscene.scene.graph import Node

NODE_SYMBOL_PREFIXES = {"object": "O", "element": "E"}
NODE_COLORS_RGB = {"object": (51, 128, 230), "element": (242, 115, 26)}
MIN_BOX_SIDE_M = 0.001  # Spark-DSG treats a flat box as invalid.


def write_dsg(data: ExportData, path: Path) -> None:
    """Write the graph to `path`, whose suffix (.json or .sparkdsg) selects the encoding."""
    spark_dsg = _load_spark_dsg()
    graph = spark_dsg.DynamicSceneGraph()
    layer = spark_dsg.DsgLayers.OBJECTS
    labels = dict(enumerate(sorted({node.label for node in data.nodes})))
    label_indices = {label: index for index, label in labels.items()}
    symbols = {}
    for index, node in enumerate(data.nodes):
        symbols[node.id] = spark_dsg.NodeSymbol(NODE_SYMBOL_PREFIXES[node.kind], index)
        attributes = _create_node_attributes(spark_dsg, node, label_indices[node.label])
        graph.add_node(layer, symbols[node.id], attributes)
    graph.set_labelspace(spark_dsg.Labelspace(labels), layer)

    # Spark-DSG allows one undirected edge for a node pair, and no self-loops. The rest is metadata.
    edges_by_pair: dict[frozenset[str], list[Fields]] = defaultdict(list)
    for edge in sorted(data.edges, key=lambda edge: -edge.confidence):
        edges_by_pair[frozenset((edge.element, edge.object))].append(serialize_edge(edge))
    self_loops = []
    for node_ids, edges in edges_by_pair.items():
        if len(node_ids) == 1:
            self_loops += edges
            continue
        best_edge, *other_edges = edges
        attributes = spark_dsg.EdgeAttributes()
        attributes.weighted = True
        attributes.weight = best_edge["confidence"]
        attributes.metadata.set(best_edge | ({"others": other_edges} if other_edges else {}))
        graph.insert_edge(symbols[best_edge["element"]], symbols[best_edge["object"]], attributes)
    metadata = data.serialize_metadata()
    if self_loops:
        metadata["loops"] = self_loops
    graph.metadata.add({"funscene": metadata})
    graph.save(str(path), include_mesh=False)
    try:
        spark_dsg.DynamicSceneGraph.load(str(path))  # `save` does not report a full disk.
    except (RuntimeError, ValueError, IndexError) as error:
        raise OSError("Spark-DSG wrote an incomplete file; the disk may be full") from error


def _create_node_attributes(spark_dsg: Any, node: Node, label_index: int) -> Any:
    box = node.to_box()
    x, y, z, w = normalize_vectors(node.rotation or (0, 0, 0, 1))
    attributes = spark_dsg.ObjectNodeAttributes()
    attributes.name = node.label
    attributes.semantic_label = label_index
    attributes.position = box.center
    attributes.color = np.array(NODE_COLORS_RGB[node.kind], np.uint8)
    attributes.world_R_object = spark_dsg.Quaternion(w, x, y, z)
    attributes.bounding_box = spark_dsg.BoundingBox(
        spark_dsg.BoundingBoxType.OBB, box.size.clip(MIN_BOX_SIDE_M), box.center, box.axes
    )
    attributes.metadata.set(serialize_node(node))
    return attributes


def _load_spark_dsg() -> Any:
    try:
        import spark_dsg
    except ImportError as error:
        raise RequestError(
            f"The dsg format requires Spark-DSG ({error}).\n"
            "In funscene's directory, run: pip install '.[dsg]'"
        ) from error
    return spark_dsg
