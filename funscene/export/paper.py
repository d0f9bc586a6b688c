"""Exports the JSON list that the paper passes to its LLM for question answering.

The paper gives no schema. Its example answer cites an entry's id, label and position, and the
confidence of its relation to another entry.
"""

import json
from pathlib import Path

from funscene.export.export_data import ExportData, Fields
from funscene.scene.graph import round_vector

RELATION_KEYS = {"element": "operates", "object": "operated_by"}


def write_paper_list(data: ExportData, path: Path) -> None:
    """Write one entry for each node to `path`, with its relations in descending confidence."""
    entries: dict[str, Fields] = {
        node.id: {
            "id": node.id,
            "kind": node.kind,
            "label": node.label,
            "description": node.description or node.label,
            "position": round_vector(node.center, 3),
            RELATION_KEYS[node.kind]: [],
        }
        for node in data.nodes
    }
    for edge in sorted(data.edges, key=lambda edge: -edge.confidence):
        edge_fields = {"relation": edge.relation, "kind": edge.kind, "confidence": edge.confidence}
        for node_id, key, neighbor_id in (
            (edge.element, "operates", edge.object),
            (edge.object, "operated_by", edge.element),
        ):
            neighbor = {"id": neighbor_id, "label": entries[neighbor_id]["label"]}
            entries[node_id].setdefault(key, []).append(neighbor | edge_fields)
    # One entry on each line: indentation would double the token count.
    lines = ",\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries.values())
    path.write_text(f"[\n{lines}\n]\n", encoding="utf-8", errors="replace")
