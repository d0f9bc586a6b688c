"""An apartment's nodes, with free-text labels and no edges."""

import json

import funscene

ELEMENT_SIZE_M = [0.05, 0.03, 0.05]
# Each node's id, with its kind, label, center and size.
NODES = {
    "fridge": ("object", "Refrigerator", [0, 0.3, 0.9], [0.6, 0.6, 1.8]),
    "fridge_handle": ("element", "handle", [0.2, -0.02, 1.1], ELEMENT_SIZE_M),
    "microwave": ("object", "microwave", [1, 0.3, 1.05], [0.5, 0.4, 0.3]),
    "microwave_handle": ("element", "handle", [1.1, 0.08, 1.05], ELEMENT_SIZE_M),
    "keypad": ("element", "keypad", [1.2, 0.1, 1.05], ELEMENT_SIZE_M),
    "socket": ("element", "wall socket", [1.4, 0.6, 1.1], ELEMENT_SIZE_M),
    "high": ("object", "drawer", [1, 0, 0.7], [0.5, 0.02, 0.18]),
    "high_knob": ("element", "knob", [1, -0.02, 0.7], ELEMENT_SIZE_M),
    "low": ("object", "drawer", [1, 0, 0.5], [0.5, 0.02, 0.18]),
    "low_knob": ("element", "knob", [1, -0.02, 0.5], ELEMENT_SIZE_M),
    "light": ("object", "chandelier / ceiling light", [2, -1, 2.4], [0.4, 0.4, 0.3]),
    "switch": ("element", "light switch", [3, 0.6, 1.1], ELEMENT_SIZE_M),
    "sink": ("object", "sink", [2, 0.3, 0.85], [0.5, 0.4, 0.2]),
    "tap": ("element", "faucet", [2, 0.55, 1.02], ELEMENT_SIZE_M),
    "safe": ("object", "gun safe", [5, 0.3, 0.4], [0.5, 0.5, 0.8]),
    "safe_handle": ("element", "lever", [5, 0.04, 0.4], ELEMENT_SIZE_M),
    "kettle": ("object", "kettle", [8, 0, 1], [0.2, 0.2, 0.2]),
}


def import_apartment_scene(directory):
    """Import `NODES` as a scene under `directory`, inferring its edges."""
    nodes = [
        {"id": node_id, "kind": kind, "label": label, "center": center, "size": size}
        for node_id, (kind, label, center, size) in NODES.items()
    ]
    graph_path = directory / "graph.json"
    graph_path.write_text(json.dumps({"format_version": 1, "up": [0, 0, 1], "nodes": nodes}))
    return funscene.import_graph(graph_path, directory / "scene", relate=True)
