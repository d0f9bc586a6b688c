"""Inference of local and remote edges for imported graphs."""

import json

import pytest

import funscene
from tests.support.apartment_graph import ELEMENT_SIZE_M, import_apartment_scene
from tests.support.environment import require_test_data


def list_confident_edges(scene):
    return [edge for edge in scene.edges if edge.confidence >= 0.5]


def infer_edge_confidences(graph_path, element_normal=None):
    """Return the edges' confidences by object id, for a graph whose first node is its element."""
    graph = json.loads(graph_path.read_text())
    graph["nodes"][0]["normal"] = element_normal
    graph_path.write_text(json.dumps(graph))
    scene = funscene.import_graph(graph_path, graph_path.parent / "scene", relate=True)
    return {edge.object: edge.confidence for edge in scene.edges}


def test_import_infers_local_and_remote_edges(tmp_path):
    edges = list_confident_edges(import_apartment_scene(tmp_path))
    assert {(edge.element, edge.object, edge.kind) for edge in edges} == {
        ("fridge_handle", "fridge", "local"),
        ("microwave_handle", "microwave", "local"),
        ("keypad", "microwave", "local"),
        ("high_knob", "high", "local"),
        ("low_knob", "low", "local"),
        ("tap", "sink", "local"),
        ("safe_handle", "safe", "local"),
        ("switch", "light", "remote"),
        ("socket", "microwave", "remote"),
    }


def test_inferred_edges_reach_minimum_f1_on_scenefun3d(tmp_path):
    expected, actual = set(), set()
    for path in sorted(require_test_data("scenefun3d-graphs").glob("*.json")):
        graph = json.loads(path.read_text())
        expected |= {(path.stem, edge["element"], edge["object"]) for edge in graph.pop("edges")}
        (tmp_path / path.name).write_text(json.dumps(graph))
        scene = funscene.import_graph(tmp_path / path.name, tmp_path / path.stem, relate=True)
        actual |= {(path.stem, edge.element, edge.object) for edge in list_confident_edges(scene)}
    assert 2 * len(expected & actual) / (len(expected) + len(actual)) >= 0.97


@pytest.mark.parametrize(
    ("element_label", "object_label", "expects_edge"),
    [
        ("wall dimmer control", "ceiling light fitting", True),
        ("mains power outlets", "flatscreen tvs unit", True),
        ("light switch", "lamp table", False),
        ("outlet", "television stand", False),
    ],
)
def test_unknown_labels_are_matched_by_embedding(
    graph_file, element_label, object_label, expects_edge
):
    nodes = [
        ("element", element_label, [0, 0, 1], ELEMENT_SIZE_M),
        ("object", object_label, [0.5, 0, 1.6], [0.3] * 3),
    ]
    assert bool(infer_edge_confidences(graph_file(nodes))) == expects_edge


def test_switch_prefers_light_in_same_room_and_story(graph_file):
    switch = ("element", "switch", [0, 0, 1.1], ELEMENT_SIZE_M)
    centers = [[0, 2, 2.4], [0, -1, 2.4], [0, 0.5, -0.3], [0, 0.5, 5]]
    lights = [("object", "ceiling light", center, [0.3] * 3) for center in centers]
    confidences = infer_edge_confidences(graph_file([switch, *lights]), element_normal=[0, 1, 0])
    assert confidences["n2"] > 0.7
    assert all(confidences.get(node_id, 0) < 0.55 for node_id in ("n3", "n4", "n5"))
