"""End-to-end tests of the default preset with the real models, on the demo and on redkitchen."""

import json
import math
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import funscene
from funscene.app.demo import DEMO_CAPTURE
from funscene.evaluation.evaluate import evaluate_scenes
from tests.support.environment import REPOSITORY_ROOT, require_test_data, skip_without_opengl
from tests.support.ground_truth import get_parent_nodes, match_elements_to_nodes
from tests.support.processes import run_cli

DEMO_TRUTH = json.loads((REPOSITORY_ROOT / "tests" / "support" / "demo_truth.json").read_text())
DEMO_OBJECTS = {true_object["name"]: true_object for true_object in DEMO_TRUTH["objects"]}
DEMO_MOVABLE_HANDLES = [
    element
    for element in DEMO_TRUTH["elements"]
    if element["moves"] and element["label"] == "handle"
]


def select_nodes(scene, label):
    return [node for node in scene.nodes if node.label == label]


def read_labeled_handles(capture_directory):
    elements = json.loads((capture_directory / "labels.json").read_text())["elements"]
    return [element for element in elements if element["label"] == "handle"]


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("demo") / "scene"


@pytest.fixture(scope="module")
def demo_stdout(demo_directory):
    """The output of `funscene demo`, which builds the scene in `demo_directory`."""
    # The demo must ignore an LLM provider that is configured for builds.
    result = run_cli("demo", "-o", demo_directory, env={"FUNSCENE_LLM": "openai:unused"})
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def demo_scene(demo_directory, demo_stdout):
    return funscene.load(demo_directory)


@pytest.fixture(scope="module")
def demo_elements(demo_scene):
    """The demo scene's element nodes, by their names in the ground truth."""
    elements = [node for node in demo_scene.nodes if node.kind == "element"]
    return match_elements_to_nodes(DEMO_TRUTH["elements"], elements, tolerance_m=0.03)


@pytest.fixture(scope="module")
def redkitchen_capture():
    return require_test_data("captures/redkitchen")


@pytest.fixture(scope="module")
def redkitchen_scene(redkitchen_capture, tmp_path_factory):
    """Built from a copy of the capture that has no ground-truth files."""
    directory = tmp_path_factory.mktemp("redkitchen")
    unlabeled_capture = shutil.copytree(
        redkitchen_capture, directory / "scan", ignore=shutil.ignore_patterns("*.json")
    )
    return funscene.build(unlabeled_capture, directory / "scene")


def test_demo_links_each_movable_handle_to_its_door(demo_scene, demo_elements):
    parents = get_parent_nodes(demo_scene.graph)
    assert len(DEMO_MOVABLE_HANDLES) == 4
    for handle in DEMO_MOVABLE_HANDLES:
        door = parents[demo_elements[handle["name"]].id]
        assert math.dist(door.center, DEMO_OBJECTS[handle["operates"]]["center"]) < 0.08


def test_demo_answers_with_microwave_handle(demo_scene, demo_elements, demo_stdout):
    handle = demo_elements["microwave_door_handle"]
    assert demo_scene.ask("How do I open the microwave?").nodes[0] == handle.id
    assert f"Use the handle ({handle.id})" in demo_stdout


def test_demo_links_each_switch_to_every_lamp_with_low_confidence(demo_scene, demo_elements):
    for name in ("switch_0", "switch_1", "switch_2"):
        edges = [edge for edge in demo_scene.edges if edge.element == demo_elements[name].id]
        assert len(edges) == 3
        assert all(edge.kind == "remote" and edge.confidence < 0.6 for edge in edges)


def test_demo_motions_are_correct_or_unknown(demo_scene, demo_elements):
    parents = get_parent_nodes(demo_scene.graph)
    known_motion_count = 0
    for handle in DEMO_MOVABLE_HANDLES:
        motion = parents[demo_elements[handle["name"]].id].motion
        expected = DEMO_OBJECTS[handle["operates"]]
        if motion.type != "unknown":
            known_motion_count += 1
            assert motion.type == expected["motion"]
            assert np.dot(motion.axis, expected["axis"]) > 0.95
            assert math.dist(motion.origin, expected["origin"]) < 0.08
    assert known_motion_count >= 2


def test_simulated_arm_completes_tasks_in_demo_scene(demo_scene, tmp_path):
    pytest.importorskip("mujoco", reason="needs the simulation extra")
    from benchmarks.arm_tasks import TASKS, evaluate_wiring_discovery
    from funscene.sim.executor import KitchenArm
    from simulation.kitchen_state import read_kitchen_state

    scene = funscene.load(shutil.copytree(demo_scene.path, tmp_path / "scene"))
    for task in ("Open the microwave", "Open the third cupboard from the left"):
        arm = KitchenArm()
        assert scene.execute(task, arm, confirm=True).ok
        assert TASKS[task](read_kitchen_state(arm))
    assert scene.execute("Close it", arm, confirm=True).ok
    assert read_kitchen_state(arm).joint_displacements["sliding_door"] < 0.02
    assert [edit.motion.type for edit in scene.edits()] == ["slide"]

    wiring = ("pendant", "floor_lamp", "table_lamp")
    result = skip_without_opengl(lambda: evaluate_wiring_discovery(scene.path, wiring))
    assert result.trial_count == 2
    assert result.is_correct
    assert result.succeeds_on_first_trial


@pytest.mark.parametrize("frame", ["capture", "map"])
def test_redkitchen_plans_pull_along_door_normals(redkitchen_capture, redkitchen_scene, frame):
    rotation = np.eye(3)
    translation = np.zeros(3)
    if frame == "map":
        pytest.importorskip("open3d", reason="needs the open3d extra", exc_type=ImportError)
        rotation = Rotation.from_rotvec([1.1, -0.4, 2.0]).as_matrix()
        translation = np.array([31, -7, 2])
        points = redkitchen_scene.store.snapshot.cloud["xyz"][::3]
        noise = np.random.default_rng(0).normal(0, 0.005, points.shape)
        redkitchen_scene.align("map", cloud=(points + noise) @ rotation.T + translation)
    true_handles = [
        handle for handle in read_labeled_handles(redkitchen_capture) if "normal" in handle
    ]
    handles = match_elements_to_nodes(
        true_handles, select_nodes(redkitchen_scene, "handle"), tolerance_m=0.1
    )
    parents = get_parent_nodes(redkitchen_scene.graph)
    assert len(true_handles) == 9
    for true_handle in true_handles:
        door = parents[handles[true_handle["name"]].id]
        plan = redkitchen_scene.plan(f"Open {door.id}", frame=frame)
        assert plan.steps, plan.text
        (pull_step,) = (step for step in plan.steps if step.skill == "pull")
        cosine = pull_step.direction @ rotation @ true_handle["normal"]
        assert np.degrees(np.arccos(min(1, cosine))) < 15
        assert math.dist(rotation @ true_handle["center"] + translation, pull_step.position) < 0.1


def test_redkitchen_elements_match_ground_truth(redkitchen_capture, redkitchen_scene):
    strict = evaluate_scenes(redkitchen_scene.path, redkitchen_capture)["strict"]
    scores = strict["by_distance"]
    assert scores["handle"]["right"] == 9
    assert scores["handle"]["precision"] >= 0.9
    assert scores["tap"]["right"] == 1
    assert scores["light switch / outlet"]["right"] >= 3
    assert strict["normal_degrees"]["worst"] < 15


def test_redkitchen_links_each_handle_to_a_distinct_panel(redkitchen_capture, redkitchen_scene):
    required_handles = [
        handle for handle in read_labeled_handles(redkitchen_capture) if handle["required"]
    ]
    handles = match_elements_to_nodes(
        required_handles, select_nodes(redkitchen_scene, "handle"), tolerance_m=0.1
    )
    parents = get_parent_nodes(redkitchen_scene.graph)
    panels = [parents[handle.id] for handle in handles.values()]
    assert len({panel.id for panel in panels if panel.label in ("cabinet door", "drawer")}) == 9


def test_one_exemplar_detects_all_four_knobs(tmp_path):
    capture_directory = tmp_path / "scan"
    distant_frames = (f"frame-0000{prefix}*" for prefix in ("0", "1", "4", "2[0-6]", "3[3-9]"))
    shutil.copytree(DEMO_CAPTURE, capture_directory, ignore=shutil.ignore_patterns(*distant_frames))
    scene = funscene.build(
        capture_directory, tmp_path / "scene", examples=["burner dial:frame-000029:336,252,370,286"]
    )
    dials = select_nodes(scene, "burner dial")
    true_knobs = [element for element in DEMO_TRUTH["elements"] if element["label"] == "knob"]
    assert len(match_elements_to_nodes(true_knobs, dials, tolerance_m=0.03)) == len(dials) == 4


@pytest.mark.parametrize(
    ("example", "expected_message"),
    [
        ("knob", "must look like"),
        ("knob:frame-9:1,1,20,20", "0 frames"),
        ("knob:frame-000001:1,1,900,20", "leaves"),
    ],
)
def test_build_rejects_invalid_example(capture, tmp_path, example, expected_message):
    with pytest.raises(funscene.FunsceneError, match=expected_message):
        funscene.build(capture, tmp_path / "scene", examples=[example])
