"""The HTML representation of a scene in a Jupyter notebook."""

import base64
import io
from html import escape

import numpy as np

from funscene.scene.graph import SceneGraph
from funscene.visualization.overview import draw_overview

MAX_ROWS = 60
COLUMN_TITLES = ("id", "kind", "label", "centre, m", "operates")


def render_notebook_html(graph: SceneGraph, cloud: np.ndarray) -> str:
    """Return the overview image of `graph` and `cloud`, and a table of the first MAX_ROWS nodes."""
    labels = {node.id: node.label for node in graph.nodes}
    edges = sorted(graph.edges, key=lambda edge: -edge.confidence)
    rows = []
    for node in graph.nodes[:MAX_ROWS]:
        targets = ", ".join(
            f"{labels[edge.object]} ({edge.object}) {edge.confidence:.0%}"
            for edge in edges
            if edge.element == node.id
        )
        center = ", ".join(f"{coordinate:.2f}" for coordinate in node.center)
        cells = node.id, node.kind, node.label, center, targets
        rows.append("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>")
    header_cells = "".join(f"<th>{title}</th>" for title in COLUMN_TITLES)
    jpeg_buffer = io.BytesIO()
    draw_overview(graph, cloud).convert("RGB").save(jpeg_buffer, "JPEG", quality=85)
    jpeg_base64 = base64.b64encode(jpeg_buffer.getvalue()).decode()
    return (
        f'<img src="data:image/jpeg;base64,{jpeg_base64}" alt="The room" style="max-width:100%">'
        f"<table><caption>{len(rows)} of {len(graph.nodes)} nodes</caption>"
        f"<tr>{header_cells}</tr>{''.join(rows)}</table>"
    )
