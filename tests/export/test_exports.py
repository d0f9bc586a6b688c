"""Round-trip tests: each export is read back with its format's usual library."""

import csv
import json
import shutil
import sys

import networkx
import numpy as np
import pytest
import trimesh
from plyfile import PlyData, PlyElement
from rosbags.highlevel import AnyReader
from scipy.spatial import KDTree

import funscene
from funscene.export.cloud import is_truncated_ply
from funscene.export.formats import export
from funscene.registration.open3d_loader import load_open3d
from funscene.scene.edits import Anchor, Edit
from funscene.scene.errors import RequestError
from tests.support import raycast_room
from tests.support.processes import run_cli
from tests.support.scene_files import read_scene_files
from tests.support.study_graph import STUDY_GRAPH, make_edge, make_node

# A 90-degree rotation about X and a translation: (x, y, z) becomes (x + 10, -z + 20, y - 30).
SCENE_TO_MAP = [[1, 0, 0, 10], [0, 0, -1, 20], [0, 1, 0, -30], [0, 0, 0, 1]]
GRAPH_FILES = {
    "room.glb": "gltf",
    "room.gltf": "gltf",
    "room.graphml": "graphml",
    "room.csv": "csv",
    "list.json": "paper",
    "dsg.json": "dsg",
    "room.sparkdsg": "dsg",
    "bag": "rosbag",
}
SPECIAL_TEXT = '=1+1 <b a="1">&amp;\x00\x1b Tür\n門,;@x'


@pytest.fixture
def o3d():
    try:
        return load_open3d()
    except RequestError as error:
        pytest.skip(str(error))


@pytest.fixture
def dsg():
    return pytest.importorskip("spark_dsg")


@pytest.fixture
def scanned_scene(built, tmp_path):
    return funscene.load(shutil.copytree(built.path, tmp_path / "scanned"))


@pytest.fixture
def output_directory(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def create_scene(tmp_path):
    def write_and_load(nodes, edges=(), **fields):
        (directory := tmp_path / "imported").mkdir()
        graph = STUDY_GRAPH | {"nodes": nodes, "edges": list(edges)} | fields
        (directory / "scene.json").write_text(json.dumps(graph))
        return funscene.load(directory)

    return write_and_load


@pytest.fixture
def special_text_scene(create_scene):
    nodes = [
        make_node("a\x01", "element", SPECIAL_TEXT, [-1.5, 0, 0], [0, 0, 0], description="\t-2+3"),
        make_node("a\x02", "object", SPECIAL_TEXT, [-1.5, 0, 0], [1, 1, 1]),
    ]
    edges = [
        make_edge("a\x01", "a\x02", SPECIAL_TEXT, "local", 0.5),
        make_edge("a\x01", "a\x02", "push", "remote", 0.75),
        make_edge("a\x01", "a\x01", "itself", "local", 0.25),
    ]
    return create_scene(nodes, edges)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def apply_edit(scene, change, *nodes):
    anchors = [Anchor.from_node(node) for node in nodes]
    scene.apply(Edit(change=change, summary=change, nodes=anchors))


def to_room_frame(points):
    return (points - raycast_room.ROOM_TO_WORLD[:3, 3]) @ raycast_room.ROOM_TO_WORLD[:3, :3]


@pytest.mark.parametrize("name", ["room.glb", "room.gltf"])
def test_gltf_has_named_boxes_and_lines_with_y_up(study, output_directory, name):
    export(study, output_directory / name)
    assert [path.name for path in output_directory.iterdir()] == [name]
    loaded = trimesh.load(output_directory / name)
    matrix, geometry_name = loaded.graph["door (door)"]
    corners = trimesh.transform_points(loaded.geometry[geometry_name].vertices, matrix)
    assert [*corners.min(0), *corners.max(0)] == pytest.approx([1.6, 0, -2.02, 2.4, 2, -1.98])
    matrix, geometry_name = loaded.graph["s0 to fan: press to turn on or off"]
    endpoints = trimesh.transform_points(loaded.geometry[geometry_name].vertices, matrix)
    assert endpoints == pytest.approx(np.array([[0.9, 1.1, -2], [0, 2.3, 0]]))
    assert len(loaded.graph.nodes_geometry) == len(study.nodes) + len(study.edges)


def test_gltf_keeps_fields_and_text_in_extras(special_text_scene, output_directory):
    export(special_text_scene, output_directory / "room.gltf")
    nodes = json.loads((output_directory / "room.gltf").read_text())["nodes"]
    extras = {node["name"]: node.get("extras") for node in nodes}
    assert extras["scene"] == {"frame": "capture", "up": [0, 0, 1], "floor": 0}
    assert extras[f"{SPECIAL_TEXT} (a\x01)"]["description"] == "\t-2+3"
    assert extras["a\x01 to a\x02: push"]["confidence"] == 0.75
    matrices = [np.reshape(node["matrix"], (4, 4)) for node in nodes if "matrix" in node]
    assert all(np.linalg.det(matrix) > 0 for matrix in matrices)


def test_gltf_keeps_precision_far_from_the_origin(built, output_directory):
    export(built, output_directory / "room.glb")
    loaded = trimesh.load(output_directory / "room.glb")
    root, _ = loaded.graph["scene"]
    local_points = loaded.geometry["points"].vertices
    assert root[:3, :3] @ built.graph.unit_up == pytest.approx([0, 1, 0])
    assert np.abs(local_points).max() < 10
    points = trimesh.transform_points(local_points, root) @ root[:3, :3]
    assert np.abs(points - built.store.snapshot.cloud["xyz"]).max() < 1e-5


@pytest.mark.parametrize(
    ("name", "frame"), [("room.ply", None), ("room.ply", "level"), ("room.pcd", "level")]
)
def test_cloud_labels_match_the_legend(o3d, scanned_scene, output_directory, name, frame):
    scanned_scene.align("level", matrix=np.linalg.inv(raycast_room.ROOM_TO_WORLD))
    _, legend = export(scanned_scene, output_directory / name, frame=frame)
    cloud = o3d.t.io.read_point_cloud(str(output_directory / name)).point
    xyz, point_labels = cloud.positions.numpy(), cloud.node.numpy()[:, 0]
    assert xyz.dtype == (np.float32 if frame else np.float64)
    (lamp,) = (row for row in read_csv(legend) if row["label"] == "lamp")
    lamp_mask = point_labels == int(lamp["node"])
    assert lamp_mask.sum() == int(lamp["points"]) > 0
    _, center, size = raycast_room.BOXES["lamp"]
    offsets = np.abs((xyz if frame else to_room_frame(xyz))[lamp_mask] - center)
    assert np.quantile(offsets, 0.9, axis=0) == pytest.approx(np.divide(size, 2), abs=0.02)
    assert tuple(np.median(cloud.colors.numpy()[lamp_mask], axis=0)) == raycast_room.COLORS["lamp"]


def test_pcd_is_rejected_beyond_float32_range(built, output_directory):
    with pytest.raises(RequestError, match="too far from the origin"):
        export(built, output_directory / "room.pcd")


def test_point_labels_reflect_deletions_and_merges(o3d, scanned_scene, output_directory):
    target, merged, deleted = [node for node in scanned_scene.nodes if node.label == "handle"][:3]
    expected_counts = {
        row["id"]: int(row["points"])
        for row in read_csv(export(scanned_scene, output_directory / "a.ply")[1])
    }
    apply_edit(scanned_scene, "merge", target, merged)
    apply_edit(scanned_scene, "delete", deleted)
    rows = read_csv(export(scanned_scene, output_directory / "b.ply")[1])
    expected_counts[target.id] += expected_counts.pop(merged.id)
    del expected_counts[deleted.id]
    assert {row["id"]: int(row["points"]) for row in rows} == expected_counts
    point_labels = o3d.t.io.read_point_cloud(str(output_directory / "b.ply")).point.node.numpy()
    assert set(point_labels.flat) == {0, *(int(row["node"]) for row in rows)}


@pytest.mark.parametrize("frame", [None, "level"])
def test_mesh_matches_the_room_geometry_and_colors(
    o3d, scanned_scene, capture, output_directory, frame
):
    scanned_scene.align("level", matrix=np.linalg.inv(raycast_room.ROOM_TO_WORLD))
    export(scanned_scene, output_directory / "room.ply", frame=frame, capture=capture)
    mesh = o3d.io.read_triangle_mesh(str(output_directory / "room.ply"))
    xyz = np.asarray(mesh.vertices) if frame else to_room_frame(np.asarray(mesh.vertices))
    box_distances = [
        np.abs((np.abs(xyz - center) - np.divide(size, 2)).max(1))
        for _, center, size in raycast_room.BOXES.values()
    ]
    assert len(mesh.triangles) > 10_000 and np.quantile(np.min(box_distances, axis=0), 0.9) < 0.005
    door_vertex_index = KDTree(xyz).query([-0.35, 1.5, 0.5])[1]
    assert 255 * mesh.vertex_colors[door_vertex_index] == pytest.approx(
        raycast_room.COLORS["cabinet door"], abs=2
    )


def test_mesh_rejects_a_capture_of_another_scene(
    o3d, study, scanned_scene, capture, output_directory, tmp_path
):
    shifted_capture = shutil.copytree(capture, tmp_path / "other")
    for pose in shifted_capture.glob("*.pose.txt"):
        np.savetxt(pose, np.loadtxt(pose) + np.outer([0.3, 0.3, 0.3, 0], [0, 0, 0, 1]))
    for scene in (study, scanned_scene):
        with pytest.raises(RequestError, match="does not show this scene"):
            export(scene, output_directory / "room.ply", capture=shifted_capture)
    assert not list(output_directory.iterdir())
    (scanned_scene.path / "cloud.ply").unlink()  # The nodes suffice to verify the capture.
    export(funscene.load(scanned_scene.path), output_directory / "room.ply", capture=capture)


def test_graphml_has_transformed_nodes_and_edges(study, output_directory):
    study.align("map", matrix=SCENE_TO_MAP)
    export(study, output_directory / "room.graphml", frame="map")
    graph = networkx.read_graphml(output_directory / "room.graphml")
    assert graph.is_directed() and (len(graph), graph.size()) == (14, 9)
    door = graph.nodes["door"]
    assert [door[name] for name in ("x", "y", "z", "size_z", "axis_y")] == [12, 19, -28, 2, 1]
    assert (door["motion"], graph.edges["s0", "fan"]["confidence"]) == ("hinge", 0.4)
    assert [graph.graph[name] for name in ("frame", "up_y", "floor")] == ["map", -1, -20]


def test_graphml_sanitizes_invalid_xml_characters(special_text_scene, output_directory):
    export(special_text_scene, output_directory / "room.graphml")
    graph = networkx.read_graphml(output_directory / "room.graphml")
    assert list(graph) == ["a%01", "a%02"] and graph.size() == 3
    assert graph.nodes["a%01"]["label"] == SPECIAL_TEXT.replace("\x00\x1b", "\ufffd\ufffd")


@pytest.mark.parametrize("name", ["room.json", "room.sparkdsg"])
def test_spark_dsg_has_transformed_boxes_and_weighted_edges(dsg, study, output_directory, name):
    study.align("map", matrix=SCENE_TO_MAP)
    export(study, output_directory / name, "dsg", "map")
    graph = dsg.DynamicSceneGraph.load(str(output_directory / name))
    nodes = {node.attributes.metadata.get()["id"]: node for node in graph.nodes}
    assert (len(nodes), graph.num_edges()) == (14, 9)
    door, labels = nodes["door"].attributes, graph.get_labelspace(dsg.DsgLayers.OBJECTS)
    assert door.name == labels.get_category(door.semantic_label) == "door"
    assert door.position == pytest.approx([12, 19, -28])
    assert np.ptp(door.bounding_box.corners(), axis=0) == pytest.approx([0.8, 2, 0.04], abs=1e-4)
    edge = graph.get_edge(nodes["s0"].id, nodes["fan"].id).info
    assert (edge.weight, edge.metadata.get()["element"]) == (0.4, "s0")


def test_spark_dsg_stores_parallel_edges_and_self_loops_as_metadata(
    dsg, special_text_scene, output_directory
):
    export(special_text_scene, output_directory / "room.sparkdsg")
    graph = dsg.DynamicSceneGraph.load(str(output_directory / "room.sparkdsg"))
    (fields,) = (edge.info.metadata.get() for edge in graph.edges)
    assert (fields["relation"], fields["others"][0]["relation"]) == ("push", SPECIAL_TEXT)
    assert graph.metadata.get()["funscene"]["loops"][0]["relation"] == "itself"


def test_csv_has_transformed_nodes_and_labeled_edges(study, output_directory):
    study.align("map", matrix=SCENE_TO_MAP)
    nodes, edges = map(read_csv, export(study, output_directory / "room.csv", frame="map"))
    (door,) = (row for row in nodes if row["id"] == "door")
    assert [float(door[name]) for name in ("x", "y", "z", "origin_x")] == [12, 19, -28, 11.6]
    assert (len(nodes), len(edges)) == (14, 9)
    assert (edges[-1]["object_label"], edges[-1]["confidence"]) == ("lamp", "0.4")


def test_csv_escapes_formulas_but_not_numbers(special_text_scene, output_directory):
    export(special_text_scene, output_directory / "room.csv")
    assert (output_directory / "room.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    node_row = read_csv(output_directory / "room.csv")[0]
    edge_row = read_csv(output_directory / "room.edges.csv")[0]
    expected_text = "'=1+1 <b a=\"1\">&amp;\ufffd\ufffd Tür\n門,;'@x"
    assert node_row["label"] == edge_row["relation"] == edge_row["element_label"] == expected_text
    assert (node_row["description"], node_row["x"], node_row["id"]) == (
        "\t'-2+3",
        "-1.5",
        edge_row["element"],
    )


def test_paper_list_sorts_relations_by_confidence(study, output_directory):
    study.align("map", matrix=SCENE_TO_MAP)
    export(study, output_directory / "list.json", "paper", "map")
    entries = {
        entry["id"]: entry for entry in json.loads((output_directory / "list.json").read_bytes())
    }
    assert len(entries) == 14 and entries["s1"]["position"] == [11.1, 18.9, -28]
    ranked = [
        (neighbor["id"], neighbor["confidence"]) for neighbor in entries["lamp"]["operated_by"]
    ]
    assert ranked == [("s1", 0.4), ("s0", 0.35)]
    assert [neighbor["label"] for neighbor in entries["s1"]["operates"]] == ["lamp", "fan"]


def test_forced_bag_export_replaces_only_a_bag_directory(study, output_directory):
    study.align("map", matrix=SCENE_TO_MAP)
    export(study, output_directory / "bag", "rosbag")
    export(study, output_directory / "bag", "rosbag", "map", force=True)
    with AnyReader([output_directory / "bag"]) as bag:
        ((connection, _, data),) = bag.messages()
        marker = bag.deserialize(data, connection.msgtype).markers[0]
    assert (marker.header.frame_id, marker.text, marker.pose.position.z) == ("map", "d0", -28)
    (output_directory / "bag" / "notes.txt").touch()
    for directory in (output_directory / "bag", output_directory, study.path, study.path.parent):
        with pytest.raises(RequestError, match="is a directory"):
            export(study, directory, "rosbag", force=True)


@pytest.mark.parametrize(("name", "format"), GRAPH_FILES.items())
def test_export_omits_deleted_nodes_and_file_paths(
    dsg, create_scene, output_directory, name, format
):
    view = {"frame": "/home/someone/1", "box_xyxy": [0, 0, 1, 1], "score": 1, "crop": "/home/a.jpg"}
    path_fields = {
        "views": [view],
        "file": "/home/b",
        "motion": {"type": "slide", "file": "/home/c"},
    }
    scene = create_scene(
        [
            make_node("kept", "object", SPECIAL_TEXT, [0, 0, 0], [1, 1, 1], **path_fields),
            make_node("deleted", "object", "secret", [3, 0, 0], [1, 1, 1]),
        ],
        scan="/home/d",
    )
    apply_edit(scene, "delete", scene.nodes[1])
    export(scene, output_directory / name, format)
    data = b"".join(path.read_bytes() for path in output_directory.rglob("*") if path.is_file())
    assert b"kept" in data
    assert not [
        text for text in ("secret", "/home", str(output_directory.parent)) if text.encode() in data
    ]


def test_empty_graph_is_exported_except_as_geometry(dsg, create_scene, output_directory):
    scene = create_scene([])
    for name, format in (GRAPH_FILES | {"room.ply": "cloud"}).items():
        if format in ("gltf", "cloud"):
            with pytest.raises(RequestError, match="no points"):
                export(scene, output_directory / name, format)
        else:
            export(scene, output_directory / name, format)
    assert (
        json.loads((output_directory / "list.json").read_text())
        == read_csv(output_directory / "room.csv")
        == []
    )
    assert len(networkx.read_graphml(output_directory / "room.graphml")) == 0
    assert dsg.DynamicSceneGraph.load(str(output_directory / "dsg.json")).num_nodes() == 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.json", {}, "one of: dsg, paper"),
        ("a.txt", {}, "one of: html, gltf"),
        ("a.glb", {"format": "obj"}, "no format 'obj'"),
        ("a.glb", {"format": "csv"}, "ends in .csv"),
        ("a.ply", {"format": "mesh"}, "Add --capture"),
        ("a.glb", {"capture": "scan"}, "Only a mesh"),
        ("a.glb", {"frame": "map"}, "no frame 'map'"),
        ("a.ply", {}, "no points"),
        ("missing/a.csv", {}, "does not exist"),
        ("a" * 300 + ".csv", {}, "Cannot write"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_arguments_are_rejected_without_output(
    study, output_directory, name, options, message
):
    with pytest.raises(RequestError, match=message):
        export(study, output_directory / name, **options)
    assert not list(output_directory.iterdir())


def test_scene_files_are_never_overwritten(scanned_scene, output_directory):
    (output_directory / "link").symlink_to(scanned_scene.path)
    (output_directory / "graph.json").symlink_to(scanned_scene.path / "scene.json")
    initial_files = read_scene_files(scanned_scene.path)
    for path, format in [
        (scanned_scene.path / "cloud.ply", "cloud"),
        (scanned_scene.path / "Scene.JSON", "paper"),
        (scanned_scene.path / "index" / ".." / "frames.json", "paper"),
        (scanned_scene.path / "crops", "rosbag"),
        (output_directory / "link" / "index" / "a.csv", "csv"),
        (output_directory / "graph.json", "paper"),
    ]:
        with pytest.raises(RequestError, match="belongs to the scene"):
            export(scanned_scene, path, format, force=True)
    assert read_scene_files(scanned_scene.path) == initial_files
    export(scanned_scene, scanned_scene.path / "room.csv")


def test_failed_export_preserves_the_existing_file(study, output_directory, monkeypatch):
    def write_partial_file(graph, path):
        path.write_text("<half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(networkx, "write_graphml_xml", write_partial_file)
    (output_directory / "room.graphml").write_text("existing")
    with pytest.raises(RequestError, match="room.graphml: No space left"):
        export(study, output_directory / "room.graphml", force=True)
    assert [path.read_text() for path in output_directory.iterdir()] == ["existing"]


@pytest.mark.parametrize("format", ["cloud", "mesh", "dsg", "rosbag"])
def test_truncated_output_is_detected_and_discarded(
    o3d, dsg, built, capture, output_directory, format
):
    resource = pytest.importorskip("resource")
    path = output_directory / {"dsg": "a.sparkdsg", "rosbag": "bag"}.get(format, "a.ply")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(RequestError, match="Cannot write"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2048, limits[1]))  # Simulates a full disk.
        try:
            export(built, path, format, capture=capture if format == "mesh" else None)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(output_directory.iterdir())


@pytest.mark.parametrize(
    ("module", "name", "extra"), [("spark_dsg", "a.sparkdsg", "dsg"), ("open3d", "a.ply", "open3d")]
)
def test_missing_library_error_names_the_extra(
    built, output_directory, monkeypatch, module, name, extra
):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RequestError, match=rf"\[{extra}\]"):
        export(built, output_directory / name)


def test_command_overwrites_a_file_only_with_force(study, output_directory):
    (output_directory / "room.edges.csv").write_text("existing")
    failure = run_cli("export", study.path, "-o", output_directory / "room.csv")
    assert failure.returncode == 1 and "add --force" in failure.stderr
    assert [path.read_text() for path in output_directory.iterdir()] == ["existing"]
    success = run_cli("export", study.path, "-o", output_directory / "room.csv", "--force")
    assert success.returncode == 0 and "room.edges.csv" in success.stdout
    assert len(read_csv(output_directory / "room.edges.csv")) == 9


def test_ply_truncated_at_any_length_is_detected(tmp_path):
    vertices = np.zeros(3, [(axis, "f8") for axis in "xyz"])
    faces = np.zeros(2, [("vertex_indices", "u4", 3)])
    path = tmp_path / "mesh.ply"
    elements = [PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")]
    PlyData(elements).write(path)
    assert not is_truncated_ply(path)
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        assert is_truncated_ply(path)
