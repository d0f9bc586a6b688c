"""Prompt building and finalization leave their inputs unchanged."""

import pytest

from funscene.agent.build import graph as build_graph
from funscene.agent.build.finalization import finalize_scanned_graph
from funscene.agent.build.phases import build_phase_prompt
from funscene.agent.build.session import open_build_session
from funscene.scene.progress import Progress
from funscene.scene.settings import Settings


@pytest.fixture
def linked_workspace(capture, tmp_path, detector, monkeypatch):
    """The workspace of a build that has run every state but skipped finalization."""
    monkeypatch.setattr(build_graph, "finalize_and_write_scene", lambda _: None)
    with open_build_session(capture, tmp_path / "scene", Settings(), Progress()) as session:
        monkeypatch.setattr(session, "commit_scene", lambda: None)
        build_graph.run_build(session)
        yield session.workspace


def test_phase_prompts_and_finalization_do_not_modify_the_graph(linked_workspace, built):
    workspace = linked_workspace
    expected_json = workspace.graph.to_json()
    assert all(node.description for node in workspace.graph.nodes)
    for phase in ("local", "remote"):
        assert '"description"' not in build_phase_prompt(workspace, phase)
    for _ in range(2):
        finalized = finalize_scanned_graph(
            workspace.graph, workspace.perception.object_map, workspace.captions, []
        )
        assert finalized.graph.to_json() == built.graph.to_json()
    assert workspace.graph.to_json() == expected_json
