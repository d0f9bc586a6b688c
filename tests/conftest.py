"""Fixtures that all tests share."""

import json
import os
import shutil

import pytest
from hypothesis import settings

import funscene
from tests.support import raycast_room as room
from tests.support.llm_server import MockLLMServer
from tests.support.study_graph import STUDY_GRAPH

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment():
    """Remove the developer's funscene and provider variables, except those for model loading."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_setting = name.startswith("FUNSCENE_") and name not in (
                "FUNSCENE_MODELS",
                "FUNSCENE_FLOAT32",
            )
            if is_setting or name.startswith(("OPENAI_", "ANTHROPIC_")):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """The ray-cast room's capture directory."""
    return room.write_capture(tmp_path_factory.mktemp("captures") / "room")


@pytest.fixture
def use_detector(monkeypatch):
    """A function that makes builds use one detector, with the given `LazyModel` options."""

    def install_detector(detector, **options):
        models = room.wrap_detector(detector, **options)
        monkeypatch.setattr(
            "funscene.agent.build.session.create_perception_models", lambda _: models
        )
        return detector

    return install_detector


@pytest.fixture
def detector(use_detector):
    """The `ColorDetector` that this test's builds use."""
    return use_detector(room.ColorDetector())


@pytest.fixture(scope="session")
def built(capture, tmp_path_factory):
    """The ray-cast room's scene. A test must copy it before modifying it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "funscene.agent.build.session.create_perception_models",
            lambda _: room.wrap_detector(room.ColorDetector()),
        )
        return funscene.build(capture, tmp_path_factory.mktemp("scenes") / "room")


@pytest.fixture(scope="session")
def shared_study(tmp_path_factory):
    """The imported study scene. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("study")
    (directory / "graph.json").write_text(json.dumps(STUDY_GRAPH))
    return funscene.import_graph(directory / "graph.json", directory / "scene")


@pytest.fixture
def study(shared_study, tmp_path):
    """A modifiable copy of the study scene."""
    return funscene.load(shutil.copytree(shared_study.path, tmp_path / "study"))


@pytest.fixture
def server():
    """A running `MockLLMServer`."""
    mock_server = MockLLMServer()
    yield mock_server
    mock_server.close()


@pytest.fixture
def graph_file(tmp_path):
    """A function that writes a graph from (kind, label, center, size) tuples to a file."""

    def write_graph_file(nodes, edges=(), **fields):
        node_records = [
            {"id": f"n{number}", "kind": kind, "label": label, "center": center, "size": size}
            for number, (kind, label, center, size) in enumerate(nodes, 1)
        ]
        path = tmp_path / "graph.json"
        graph = {"format_version": 1, "up": [0, 0, 1], "nodes": node_records, "edges": list(edges)}
        path.write_text(json.dumps(graph | fields))
        return path

    return write_graph_file
