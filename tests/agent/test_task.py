"""Task execution with a fake executor."""

import re

import pytest

import funscene
from funscene.robot.observers import HumanObserver
from funscene.store.edit_replay import create_edit
from tests.support.environment import REPOSITORY_ROOT
from tests.support.recording_executor import RecordingExecutor


@pytest.mark.parametrize(
    ("task", "expected_message"),
    [
        ("Open the cupboard", "2.60 m up"),
        ("Open the drawer and start the oven", "no oven"),
        ("Open the fan", "nothing that opens"),
        ("Where is the fan?", "not a task"),
        ("Bring me the lamp", "not bring"),
        ("Open the drawer under the piano", "no piano"),
    ],
)
def test_infeasible_task_executes_no_steps(study, task, expected_message):
    executor = RecordingExecutor()
    report = study.execute(task, executor, confirm=True)
    assert expected_message in report.text
    assert not report.ok
    assert report.plan.steps == executor.steps == []


@pytest.mark.parametrize(
    "confirm", [False, lambda plan: False, lambda plan: "no", lambda plan: None]
)
def test_unconfirmed_plan_executes_no_steps(study, confirm):
    executor = RecordingExecutor()
    assert not study.execute("Open the door", executor, confirm=confirm).ok
    assert not executor.steps


def test_failed_grasp_stops_executor_and_leaves_scene_unchanged(study):
    graph_path = study.path / "scene.json"
    original_bytes = graph_path.read_bytes()
    executor = RecordingExecutor(failing_skill="grasp")
    report = study.execute("Open the door and turn on the fan", executor, confirm=True)
    assert not report.ok and "closed on nothing" in report.text
    assert (len(executor.steps), executor.stop_count) == (2, 1)
    assert graph_path.read_bytes() == original_bytes


def test_task_stops_when_next_element_is_deleted_after_planning(study):
    def delete_second_element(plan):
        element = next(node for node in study.nodes if node.id == plan.goals[1].element)
        study.apply(create_edit("delete", [element]))
        return True

    executor = RecordingExecutor()
    task = "Open the top drawer and open the door"
    report = study.execute(task, executor, confirm=delete_second_element)
    assert not report.ok
    assert "Done: open" in report.text and "scene has changed" in report.text
    assert {step.node for step in executor.steps} == {"h0"}
    assert report.tried == ["h0"]


@pytest.mark.parametrize("is_upper_half_on", [True, False])
def test_wrong_switch_is_reverted_and_fallback_is_tried(study, is_upper_half_on):
    wiring = {"s0": "lamp", "s1": "fan"}
    is_on = {"lamp": False, "fan": False}
    executor = RecordingExecutor()

    def replay_presses():
        for step in executor.steps:
            if step.skill == "press":
                is_on[wiring[step.node]] = (step.position[2] > 1.1) == is_upper_half_on

    def report_changes(_nodes):
        object_id = wiring[executor.steps[-1].node]
        was_on = is_on[object_id]
        replay_presses()
        return {} if is_on[object_id] == was_on else {object_id: "off" if was_on else "on"}

    observer = HumanObserver(report_changes)
    report = study.execute("Turn on the fan", executor, confirm=True, observer=observer)
    replay_presses()
    assert report.ok and report.tried == ["s0", "s1"]
    assert is_on == {"lamp": False, "fan": True}
    verified_edges = [edge for edge in funscene.load(study.path).edges if edge.source == "tried"]
    assert {(edge.element, edge.object) for edge in verified_edges} == set(wiring.items())


def test_executor_example_in_docs_completes_task(study, capsys):
    markdown = (REPOSITORY_ROOT / "docs/robots.md").read_text()
    source = re.search(r"```python\n(import funscene\n\n\nclass .*?)```", markdown, re.DOTALL)[1]
    exec(source.replace('"scene"', repr(str(study.path))), {"input": lambda _prompt: "y"})
    assert "Done: open the drawer (d0)" in capsys.readouterr().out
