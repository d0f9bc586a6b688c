"""Atomic commits of a build, and the validation of scene directories."""

import json
import shutil
from pathlib import Path

import pytest

import funscene
from funscene.memory.scene_directory import COMMITTED_DIRECTORY, open_staging_directory
from funscene.scene.errors import SceneError
from tests.support import raycast_room as room
from tests.support.scene_files import read_scene_files

DRAWER_NODES = [
    ("element", "handle", [0, 0, 0.5], [0.1, 0.02, 0.02]),
    ("object", "drawer", [0, 0.02, 0.5], [0.5, 0.02, 0.2]),
]


@pytest.fixture
def scene_directory(built, tmp_path):
    return shutil.copytree(built.path, tmp_path / "scene")


def modify_graph_file(scene_directory, modify):
    path = scene_directory / "scene.json"
    graph = json.loads(path.read_text())
    modify(graph)
    path.write_text(json.dumps(graph))


@pytest.mark.parametrize("error_type", [RuntimeError, KeyboardInterrupt])
def test_failed_build_leaves_existing_scene_unchanged(
    capture, scene_directory, use_detector, error_type
):
    class FailingDetector(room.ColorDetector):
        def detect(self, image_rgb, queries=()):
            raise error_type

    original_files = read_scene_files(scene_directory)
    use_detector(FailingDetector())
    with pytest.raises(error_type):
        funscene.build(capture, scene_directory)
    assert read_scene_files(scene_directory) == original_files


@pytest.mark.parametrize("completed_move_count", range(4))
def test_interrupted_commit_is_completed_on_load(
    scene_directory, graph_file, monkeypatch, completed_move_count
):
    original_replace = Path.replace
    remaining_moves = iter(range(completed_move_count))

    def replace_or_interrupt(path, target):
        if path.parent.name == COMMITTED_DIRECTORY and next(remaining_moves, None) is None:
            raise KeyboardInterrupt
        return original_replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_interrupt)
        funscene.import_graph(graph_file(DRAWER_NODES), scene_directory, relate=True)
    assert funscene.load(scene_directory).ask("open the drawer").nodes == ["n1", "n2"]
    assert (scene_directory / "overview.png").exists()
    assert not (scene_directory / "cloud.ply").exists()


@pytest.mark.parametrize("file_name", ["thesis.tex", "scene.json", "crops/photo.jpg"])
def test_build_rejects_non_scene_directory_without_changes(capture, tmp_path, file_name):
    (tmp_path / file_name).parent.mkdir(exist_ok=True)
    (tmp_path / file_name).write_text("{}")
    with pytest.raises(SceneError, match="not a scene"):
        funscene.build(capture, tmp_path)
    assert read_scene_files(tmp_path) == {Path(file_name): b"{}"}


def test_directory_with_graph_and_user_files_is_not_a_scene(graph_file, tmp_path):
    graph_path = graph_file(DRAWER_NODES).rename(tmp_path / "scene.json")
    (tmp_path / "notes.txt").touch()
    original_files = read_scene_files(tmp_path)
    with pytest.raises(SceneError, match="not a scene"):
        funscene.import_graph(graph_path, tmp_path, relate=True)
    assert read_scene_files(tmp_path) == original_files


def test_rebuild_keeps_user_files_and_backs_up_damaged_graph(capture, scene_directory, detector):
    (scene_directory / "notes.txt").write_text("user notes")
    (scene_directory / "scene.json").write_text("{ typo")
    assert len(funscene.build(capture, scene_directory).nodes) == 11
    assert (scene_directory / "notes.txt").read_text() == "user notes"
    assert (scene_directory / "scene.json.damaged").read_text() == "{ typo"


def test_in_place_import_keeps_trace_cloud_and_crops(scene_directory):
    original_scene = funscene.load(scene_directory)
    original_nodes = original_scene.nodes
    original_spans = original_scene.trace()
    graph_path = shutil.copy(scene_directory / "scene.json", scene_directory / "edited.json")
    scene = funscene.import_graph(graph_path, scene_directory, relate=True)
    assert scene.trace()[: len(original_spans)] == original_spans
    assert scene.nodes == original_nodes
    assert (scene_directory / "cloud.ply").exists()
    views = [view for node in scene.nodes for view in node.views]
    assert all((scene_directory / view.crop).exists() for view in views)


def test_build_rejects_scene_with_newer_format_version(capture, scene_directory):
    modify_graph_file(scene_directory, lambda graph: graph.update(format_version=2))
    with pytest.raises(SceneError, match="Upgrade"):
        funscene.build(capture, scene_directory)


def test_concurrent_build_is_rejected(capture, scene_directory, detector):
    with open_staging_directory(scene_directory), pytest.raises(SceneError, match="Another build"):
        funscene.build(capture, scene_directory)


@pytest.mark.parametrize(
    ("modify", "expected_message"),
    [
        (lambda graph: graph["edges"][0].update(object="n99"), "'n99', which does not exist"),
        (lambda graph: graph["nodes"][1].update(id="n1"), "two nodes have the id"),
        (lambda graph: graph["nodes"][2].update(center=[0, 0]), r"nodes\[2\].center"),
        (lambda graph: graph["nodes"][2].update(size=[0, float("nan"), 0]), r"nodes\[2\].size"),
        (lambda graph: graph.update(up=[0, 0, 0]), "up: must not be all zeros"),
        (lambda graph: graph.update(format_version=2, nodes="new"), "newer"),
    ],
)
def test_invalid_graph_error_names_cause(scene_directory, modify, expected_message):
    modify_graph_file(scene_directory, modify)
    with pytest.raises(SceneError, match=expected_message):
        funscene.load(scene_directory)


def test_import_keeps_provided_edges_and_unknown_fields(graph_file, tmp_path):
    edge = {"element": "n1", "object": "n2", "relation": "tug", "kind": "local", "confidence": 1}
    graph_path = graph_file(DRAWER_NODES, [edge], building="A")
    graph_path.write_text(graph_path.read_text(), encoding="utf-8-sig")
    for relate in (False, True):
        funscene.import_graph(graph_path, tmp_path / "scene", relate=relate)
        stored_graph = json.loads((tmp_path / "scene" / "scene.json").read_text())
        assert stored_graph["edges"] == [edge]
        assert stored_graph["building"] == "A"
