"""The edit log: proposals, replay, undo, concurrent writers and crash recovery."""

import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, strategies

import funscene
from funscene.scene.edits import Edit
from funscene.scene.errors import RequestError, SceneError
from funscene.scene.graph import SceneGraph
from funscene.scene.progress import Progress
from funscene.store.edit_replay import apply_edit_log, create_edit
from tests.support.environment import REPOSITORY_ROOT
from tests.support.processes import run_cli
from tests.support.study_graph import STUDY_GRAPH

LINK_STATEMENT = "The right switch is for the fan"
# Waits for a line on stdin, so that the writers start together.
WRITER_SCRIPT = """
import sys
import funscene
from funscene.store.edit_replay import create_edit

scene_directory, node_id, label = sys.argv[1:]
scene = funscene.load(scene_directory)
input()
for index in range(10):
    node = scene.store.snapshot.graph_index.nodes[node_id]
    scene.apply(create_edit("rename", [node], label=f"gizmo{index} {label}"))
"""


def get_remote_edges(scene):
    return {(edge.element, edge.object): edge for edge in scene.edges if edge.kind == "remote"}


def apply_correction(scene, statement):
    scene.apply(scene.ask(statement).proposal)


def serialize_canonically(graph):
    """Return the nodes and edges of `graph` in a form that ignores order and edge ids."""
    nodes = sorted(node.model_dump_json() for node in graph.nodes)
    edges = sorted(edge.model_dump_json(exclude={"id"}) for edge in graph.edges)
    return nodes, edges


def test_confirmed_correction_updates_competing_edges_and_can_be_undone(study):
    original_edges = get_remote_edges(study)
    study.ask("What does the right switch do?")
    assert "Shall I" in study.ask("No, that switch is for the fan").text
    assert get_remote_edges(study) == original_edges and not study.edits()
    study.ask("yes")
    edges = get_remote_edges(funscene.load(study.path))
    assert (edges["s1", "fan"].confidence, edges["s1", "fan"].source) == (1, "told")
    assert ("s1", "lamp") not in edges
    assert edges["s0", "lamp"].confidence > 0.8
    assert edges["s0", "fan"].confidence < 0.15
    assert study.ask("Turn on the fan").nodes[0] == "s1"

    study.ask("undo")
    study.ask("yes")
    assert get_remote_edges(study) == original_edges and not study.edits()


@pytest.mark.parametrize("reply", ["no", "Open the drawer"])
def test_unconfirmed_proposal_is_discarded(study, reply):
    for utterance in (LINK_STATEMENT, reply, "yes"):
        study.ask(utterance)
    assert not study.edits()


@pytest.mark.parametrize(
    ("statement", "expected_summary"),
    [
        ("the fan is controlled by the right switch", "(s1) operates the fan (fan), and nothing"),
        ("The left switch also turns on the lamp.", "(s0) operates the lamp (lamp)"),
        ("s0 doesn't work the fan", "(s0) does not operate the fan"),
        ("the lamp is really a Floor Lamp", 'is called "Floor Lamp"'),
        ("delete the bottom drawer", "(d2) is not there"),
        ("h0 and h1 are the same", "are one thing"),
        ("The switch is for the fan", None),
        ("The left switch is for the piano", None),
        ("The left switch is for the fan?", None),
        ("It is a bit dark", None),
    ],
)
def test_statement_is_parsed_into_proposal(study, statement, expected_summary):
    proposal = study.ask(statement).proposal
    if expected_summary is None:
        assert proposal is None
    else:
        assert expected_summary in proposal.summary


@given(
    strategies.lists(
        strategies.tuples(
            strategies.integers(0, 4), strategies.integers(0, 99), strategies.integers(0, 99)
        ),
        max_size=6,
    ),
    strategies.data(),
)
def test_undo_equals_replay_without_the_edit(choices, data):
    original_graph = SceneGraph.model_validate(STUDY_GRAPH)
    graph = original_graph
    edit_log = []
    for edit_index, first_index, second_index in choices:
        elements = [node for node in graph.nodes if node.kind == "element"]
        objects = [node for node in graph.nodes if node.kind == "object"]
        if len(elements) < 2 or not objects:
            continue
        element = elements.pop(first_index % len(elements))
        other_element = elements[second_index % len(elements)]
        target = objects[second_index % len(objects)]
        candidate_edits = [
            create_edit("link", [element, target], only=first_index > second_index),
            create_edit("unlink", [element, target]),
            create_edit("rename", [target], label="gizmo"),
            create_edit("delete", [target]),
            create_edit("merge", [element, other_element]),
        ]
        edit_log.append(candidate_edits[edit_index])
        graph = SceneGraph.model_validate_json(apply_edit_log(graph, edit_log).to_json())
    if edit_log:
        undone_edit = data.draw(strategies.sampled_from(edit_log))
        undo_edit = Edit(change="undo", undoes=undone_edit.id, summary="")
        remaining_edits = [edit for edit in edit_log if edit is not undone_edit]
        actual = apply_edit_log(graph, [*edit_log, undo_edit])
        expected = apply_edit_log(original_graph, remaining_edits)
        assert serialize_canonically(actual) == serialize_canonically(expected)


def test_rebuild_with_new_ids_replays_edits_and_reports_unmatched(study, tmp_path):
    apply_correction(study, LINK_STATEMENT)
    apply_correction(study, "rename the top drawer to cutlery drawer")
    rescan = json.loads(json.dumps(STUDY_GRAPH).replace('"s1"', '"x7"'))
    rescan["nodes"] = [node for node in rescan["nodes"] if node["id"] != "d0"]
    rescan["edges"] = [edge for edge in rescan["edges"] if edge["object"] != "d0"]
    for node in rescan["nodes"]:
        node["center"][0] += 0.03
    (tmp_path / "rescan.json").write_text(json.dumps(rescan))
    messages = []
    progress = Progress()
    progress.report_message = messages.append
    funscene.import_graph(tmp_path / "rescan.json", study.path, progress=progress)
    assert get_remote_edges(study)["x7", "fan"].source == "told"
    [message] = messages
    assert "cutlery drawer" in message and "no longer matches" in message
    assert "cutlery drawer" not in {node.label for node in study.nodes}


def test_user_asserted_edge_persists_across_capture_rebuild(built, capture, detector, tmp_path):
    scene = funscene.load(shutil.copytree(built.path, tmp_path / "scene"))
    apply_correction(scene, "The switch is for the lamp")
    rebuilt_scene = funscene.build(capture, scene.path)
    assert [edge.source for edge in get_remote_edges(rebuilt_scene).values()] == ["told"]
    rebuilt_scene.undo()
    assert get_remote_edges(rebuilt_scene) == get_remote_edges(built)


def test_edits_of_concurrent_processes_are_all_stored_and_visible(study):
    assert study.ask("Where is the heater?").nodes == []
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER_SCRIPT, study.path, node_id, label],
            stdin=subprocess.PIPE,
            cwd=REPOSITORY_ROOT,
        )
        for node_id, label in (("fan", "heater"), ("lamp", "kettle"))
    ]
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(study.edits()) == 20
    assert study.ask("Where is the heater?").nodes == ["fan"]
    assert next(iter(study.store.snapshot.vector_index.search("kettle"))) == "lamp"


def test_logged_edit_is_recovered_after_crash_before_graph_write(study):
    original_graph_bytes = (study.path / "scene.json").read_bytes()
    apply_correction(study, LINK_STATEMENT)
    (study.path / "scene.json").write_bytes(original_graph_bytes)
    assert get_remote_edges(funscene.load(study.path))["s1", "fan"].source == "told"


def test_edit_log_accepts_bom_and_crlf_and_reports_invalid_line(study):
    apply_correction(study, LINK_STATEMENT)
    log_path = study.path / "edits.jsonl"
    log_path.write_bytes(b"\xef\xbb\xbf\r\n" + log_path.read_bytes().rstrip())
    apply_correction(study, "delete the lamp")
    assert len(study.edits()) == 2
    log_path.write_text(log_path.read_text() + "{invalid\n")
    with pytest.raises(SceneError, match="Line 4"):
        funscene.load(study.path)


def test_stale_proposal_is_rejected(study):
    proposal = study.ask(LINK_STATEMENT).proposal
    apply_correction(study, "delete the fan")
    with pytest.raises(RequestError, match="no fan"):
        study.apply(proposal)
    assert len(study.edits()) == 1


def test_tell_command_requires_confirmation(study):
    assert run_cli("tell", study.path, LINK_STATEMENT).returncode == 1
    assert not study.edits()
    assert run_cli("tell", study.path, LINK_STATEMENT, stdin="y\n").returncode == 0
    assert study.edits()
