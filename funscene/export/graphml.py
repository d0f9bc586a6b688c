"""Exports the graph as GraphML, for NetworkX, Gephi, yEd and Cytoscape."""

from pathlib import Path

import networkx

from funscene.export.export_data import ExportData, serialize_edge
from funscene.export.tables import flatten_node, sanitize_row


def write_graphml(data: ExportData, path: Path) -> None:
    """Write a directed multigraph to `path`, with edges from element to object."""
    metadata = data.serialize_metadata()
    metadata |= zip(("up_x", "up_y", "up_z"), metadata.pop("up"), strict=True)
    graph = networkx.MultiDiGraph(**sanitize_row(metadata))
    for node in data.nodes:
        row = sanitize_row(flatten_node(node))
        graph.add_node(row.pop("id"), **row)
    # GraphML requires unique edge ids. An imported graph may have missing or duplicate ones.
    has_unique_ids = len({edge.id for edge in data.edges} - {None}) == len(data.edges)
    for edge_number, edge in enumerate(data.edges, 1):
        row = sanitize_row(serialize_edge(edge))
        edge_id = row.pop("id", None)
        key = edge_id if has_unique_ids else f"edge{edge_number}"
        graph.add_edge(row.pop("element"), row.pop("object"), key, **row)
    networkx.write_graphml_xml(graph, path)
