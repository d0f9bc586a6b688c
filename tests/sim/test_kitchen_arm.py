"""The simulated Franka, executing steps computed from the kitchen's ground-truth positions."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("mujoco", reason="requires the simulation extra")

from funscene.robot.executor import CameraProvider
from funscene.robot.skills import SkillContext, apply_probe_result, create_skill_steps
from funscene.scene.errors import RequestError
from funscene.scene.graph import Node
from funscene.sim import offscreen_renderer
from funscene.sim.executor import KitchenArm
from simulation.kitchen_state import read_kitchen_state
from tests.support.environment import skip_without_opengl

GROUND_TRUTH = json.loads((Path(__file__).parents[1] / "support" / "demo_truth.json").read_text())
INSTANCES = {
    instance["name"]: instance for instance in GROUND_TRUTH["elements"] + GROUND_TRUTH["objects"]
}
SIZE_AND_RELATION_BY_LABEL = {
    "handle": ((0.03, 0.03, 0.18), "pull to open or close"),
    "knob": ((0.04, 0.04, 0.04), "rotate to adjust the setting"),
    "light switch": ((0.02, 0.08, 0.12), "press to turn on or off"),
}


@pytest.fixture
def arm():
    with closing(KitchenArm()) as arm:
        yield arm


def create_steps(action, element_name, offset_m=(0, 0, 0), size_m=None, **context_fields):
    """Plan `action` on an element. The target has no `motion`, so a door's must be probed."""
    instance = INSTANCES[element_name]
    default_size_m, relation = SIZE_AND_RELATION_BY_LABEL[instance["label"]]
    element = Node(
        id=element_name,
        kind="element",
        label=instance["label"],
        center=tuple(np.add(instance["center"], offset_m)),
        size=size_m or default_size_m,
    )
    target_fields = {
        key: INSTANCES[instance["operates"]][key] for key in ("label", "center", "size")
    }
    target = Node(id="target", kind="object", **target_fields)
    normal, up = np.array(instance["normal"]), np.array([0.0, 0, 1])
    context = SkillContext(action, element, target, relation, normal, up, **context_fields)
    return create_skill_steps(context)


def execute_steps(arm, steps):
    """Return the outcome by skill, up to and including the first step that fails."""
    outcomes = {}
    probe = None
    for step in steps:
        if probe:
            step = apply_probe_result(step, probe, np.array(outcomes["probe"].direction))
        outcomes[step.skill] = arm.perform(step)
        if not outcomes[step.skill].ok:
            arm.stop()
            break
        if step.skill == "probe":
            probe = step
    return outcomes


def read_displacements(arm):
    return read_kitchen_state(arm).joint_displacements


def test_linear_pull_opens_hinged_door_and_push_closes_it_from_last_grasp_pose(arm):
    handle_name = "right_hinged_door_handle"
    outcome = execute_steps(arm, create_steps("open", handle_name))["pull"]
    assert outcome.ok and read_displacements(arm)["right_hinged_door"] > 0.7

    grasp_pose = (outcome.position, outcome.orientation)
    closing_steps = create_steps("close", handle_name, is_open=True, last_grasp_pose=grasp_pose)
    assert execute_steps(arm, closing_steps)["push"].ok
    assert max(read_displacements(arm).values()) < 0.02


def test_probe_detects_sliding_direction(arm):
    outcomes = execute_steps(arm, create_steps("open", "sliding_door_handle"))
    assert outcomes["probe"].direction == (1, 0, 0)
    assert read_displacements(arm)["sliding_door"] > 0.15


def test_rotating_knob_moves_no_other_joint(arm):
    execute_steps(arm, create_steps("on", "knob_2"))
    displacements = read_displacements(arm)
    assert displacements.pop("knob_2") > 1
    assert max(displacements.values()) < 0.03


@pytest.mark.parametrize(
    ("element_name", "offset_m", "skill", "expected_detail"),
    [
        ("sliding_door_handle", (0, -0.15, 0), "grasp", "closed on nothing"),
        ("sliding_door_handle", (1, 0, 0), "grasp", "the arm reaches"),
        ("switch_1", (0.06, 0.1, 0.1), "press", "nothing to press"),
    ],
)
def test_position_error_fails_without_moving_any_joint(
    arm, element_name, offset_m, skill, expected_detail
):
    outcome = execute_steps(arm, create_steps("open", element_name, offset_m))[skill]
    assert not outcome.ok and expected_detail in outcome.detail
    assert max(read_displacements(arm).values()) < 0.01


def test_pull_fails_on_fixed_panel(arm):
    steps = create_steps("open", "sink_drawer_handle", size_m=(0.27, 0.03, 0.03))
    assert execute_steps(arm, steps)["pull"].detail == "it does not move"


def test_switch_changes_lamp_brightness_in_camera_image(arm):
    def measure_brightness():
        center = INSTANCES["table_lamp"]["center"]
        camera, rgb = arm.look(center)
        x, y = camera.project_points(np.add(center, (0, 0, 0.14)))[0].round().astype(int)
        return rgb[y - 2 : y + 3, x - 2 : x + 3].mean()

    assert isinstance(arm, CameraProvider)
    baseline = skip_without_opengl(measure_brightness)
    execute_steps(arm, create_steps("on", "switch_0"))
    expected_states = {"table_lamp": True, "pendant": False, "floor_lamp": False}
    assert read_kitchen_state(arm).lamp_states == expected_states
    assert measure_brightness() > baseline + 15  # The shade is nearly white even when it is off.
    execute_steps(arm, create_steps("off", "switch_0"))
    assert measure_brightness() == pytest.approx(baseline, abs=1)


def test_only_rendering_requires_opengl(arm, monkeypatch):
    def raise_missing_library(*_):
        raise OSError("no such library")

    monkeypatch.setattr(offscreen_renderer, "_create_gl_context", raise_missing_library)
    assert execute_steps(arm, create_steps("on", "switch_2"))["press"].ok
    with pytest.raises(RequestError, match="libosmesa6"):
        arm.look((0, 0, 1))


def test_unsupported_video_suffix_is_rejected(tmp_path):
    with pytest.raises(RequestError, match=r"\.mp4 or \.gif"):
        KitchenArm(video=tmp_path / "task.avi")


def test_close_writes_video(tmp_path):
    skip_without_opengl(lambda: KitchenArm(video=tmp_path / "task.gif")).close()
    with Image.open(tmp_path / "task.gif") as video:
        assert video.size == (640, 480)
