"""Backward compatibility: a scene that commit ab6ce39 stored gives that commit's results."""

import hashlib

import numpy as np
import pytest
from PIL import Image

import funscene
from funscene.memory.edit_log import read_edit_log
from funscene.memory.keyframes import find_keyframe_image, read_keyframes
from funscene.memory.vector_index import is_indexed
from funscene.models.embedder import Embedder
from funscene.store.edit_replay import apply_edit_log, revert_edits
from tests.support.released_scene import extract_released_scene, read_released_results
from tests.support.scene_files import read_scene_files

EXPECTED = read_released_results()


@pytest.fixture
def scene(tmp_path):
    return funscene.load(extract_released_scene(tmp_path / "scene"))


def dump_models(models, **options):
    return [model.model_dump(mode="json", exclude_none=True, **options) for model in models]


def summarize_spans(spans):
    return [[span.id, span.parent, span.type, span.name] for span in spans]


def test_graph_matches_release_and_loading_modifies_no_file(scene, tmp_path):
    assert dump_models(scene.nodes) == EXPECTED["nodes"]
    assert dump_models(scene.edges) == EXPECTED["edges"]
    original_directory = extract_released_scene(tmp_path / "original")
    assert read_scene_files(scene.path) == read_scene_files(original_directory)


def test_edit_log_matches_release(scene):
    logged_changes = [edit.change for edit in read_edit_log(scene.path)]
    assert logged_changes == ["link", "rename", "rename", "undo", "delete", "merge", "mark"]
    fields = {"id", "change", "source", "summary"}
    assert dump_models(scene.edits(), include=fields) == EXPECTED["edits"]


def test_replay_on_unedited_graph_reproduces_stored_graph(scene):
    unedited_graph = revert_edits(scene.graph, {edit.id for edit in scene.edits()})
    graph = apply_edit_log(unedited_graph, read_edit_log(scene.path))
    assert {node.id: node for node in graph.nodes} == {node.id: node for node in scene.nodes}
    assert {edge.id: edge for edge in graph.edges} == {edge.id: edge for edge in scene.edges}


def test_each_undo_matches_release(scene):
    for expected in EXPECTED["graphs_after_undo"]:
        scene.undo()
        edges = [[edge.element, edge.object, edge.confidence, edge.source] for edge in scene.edges]
        assert {node.id: node.label for node in scene.nodes} == expected["nodes"]
        assert edges == expected["edges"]
    assert scene.edits() == []


def test_named_frame_matches_release(scene):
    matrix = scene.store.snapshot.get_transform("map").matrix
    assert np.array_equal(matrix, EXPECTED["map_matrix"])


def test_point_cloud_matches_release(scene):
    cloud = scene.store.snapshot.cloud
    assert len(cloud) == EXPECTED["cloud"]["point_count"]
    assert hashlib.sha256(cloud.tobytes()).hexdigest() == EXPECTED["cloud"]["sha256"]


def test_every_crop_is_readable(scene):
    # Only the marked node has a view with no crop.
    views = [view for node in scene.nodes if node.label != "thermostat" for view in node.views]
    assert views
    for view in views:
        with Image.open(scene.path / view.crop) as image:
            image.load()


def test_keyframes_match_release(scene):
    keyframes = read_keyframes(scene.path)
    assert [keyframe.name for keyframe in keyframes] == EXPECTED["keyframes"]
    for index, keyframe in enumerate(keyframes):
        with Image.open(find_keyframe_image(scene.path, index)) as image:
            assert image.size == keyframe.size_wh


def test_traces_match_release(scene):
    assert summarize_spans(scene.trace()) == EXPECTED["trace"]
    assert summarize_spans(scene.trace("last")) == EXPECTED["conversation_trace"]


def test_stored_vector_index_is_reused(scene, monkeypatch):
    [index_path] = scene.path.glob("index/[!.]*")
    assert is_indexed(scene.path / "index", scene.graph)
    embedded_texts = set()
    embed_texts = Embedder.__call__

    def record_and_embed(embedder, texts):
        embedded_texts.update(texts)
        return embed_texts(embedder, texts)

    monkeypatch.setattr(Embedder, "__call__", record_and_embed)
    query = EXPECTED["search"]["query"]
    similarities = scene.store.snapshot.vector_index.search(query, top_k=3)
    assert similarities == pytest.approx(EXPECTED["search"]["similarities"], abs=1e-3)
    assert embedded_texts <= {query, "probe"}
    assert list(scene.path.glob("index/[!.]*")) == [index_path]


@pytest.mark.parametrize("expected", EXPECTED["answers"], ids=lambda answer: answer["question"])
def test_answer_matches_release(scene, expected):
    answer = scene.ask(expected["question"], frame=expected["frame"])
    assert answer.nodes == expected["nodes"]
    assert answer.text == expected["text"]


@pytest.mark.parametrize("expected", EXPECTED["plans"], ids=lambda plan: plan["task"])
def test_plan_matches_release(scene, expected):
    plan = scene.plan(expected["task"], frame=expected["frame"])
    assert dump_models(plan.steps) == expected["steps"]
    assert plan.text == expected["text"]
