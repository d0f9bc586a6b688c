"""A scene graph of a study: three drawers, two doors, and two switches of uncertain wiring."""


def make_node(node_id, kind, label, center, size, **fields):
    return {"id": node_id, "kind": kind, "label": label, "center": center, "size": size, **fields}


def make_edge(element_id, object_id, relation, kind, confidence):
    fields = {"relation": relation, "kind": kind, "confidence": confidence, "source": "inferred"}
    return {"element": element_id, "object": object_id, **fields}


NORMAL = {"normal": [0, -1, 0]}
DOOR_MOTION = {"type": "hinge", "axis": [0, 0, -1], "origin": [1.6, 2, 1]}
STUDY_GRAPH = {
    "format_version": 1,
    "up": [0, 0, 1],
    "floor": 0,
    "nodes": [
        *(
            make_node(f"d{index}", "object", "drawer", [0, 2, z], [0.5, 0.02, 0.18], **NORMAL)
            for index, z in enumerate((0.7, 0.5, 0.3))
        ),
        *(
            make_node(f"h{index}", "element", "handle", [0, 1.98, z], [0.14, 0.02, 0.02], **NORMAL)
            for index, z in enumerate((0.7, 0.5, 0.3))
        ),
        make_node(
            "door", "object", "door", [2, 2, 1], [0.8, 0.04, 2], motion=DOOR_MOTION, **NORMAL
        ),
        make_node("lever", "element", "handle", [2.3, 1.95, 1], [0.12, 0.04, 0.02], **NORMAL),
        make_node("s0", "element", "light switch", [0.9, 2, 1.1], [0.08, 0.01, 0.12], **NORMAL),
        make_node("s1", "element", "light switch", [1.1, 2, 1.1], [0.08, 0.01, 0.12], **NORMAL),
        make_node("fan", "object", "fan", [0, 0, 2.3], [0.9, 0.9, 0.2]),
        make_node("lamp", "object", "lamp", [2, -1, 1.4], [0.3, 0.3, 0.4]),
        make_node("hatch", "object", "cabinet door", [-2, 2, 2.6], [0.4, 0.02, 0.4], **NORMAL),
        make_node("knob", "element", "knob", [-2.15, 1.98, 2.6], [0.03, 0.03, 0.03], **NORMAL),
    ],
    "edges": [
        *(
            make_edge(f"h{index}", f"d{index}", "pull to open or close", "local", 0.9)
            for index in range(3)
        ),
        make_edge("lever", "door", "rotate or pull to open or close", "local", 0.95),
        make_edge("knob", "hatch", "pull to open or close", "local", 0.9),
        make_edge("s0", "fan", "press to turn on or off", "remote", 0.4),
        make_edge("s0", "lamp", "press to turn on or off", "remote", 0.35),
        make_edge("s1", "fan", "press to turn on or off", "remote", 0.35),
        make_edge("s1", "lamp", "press to turn on or off", "remote", 0.4),
    ],
}
