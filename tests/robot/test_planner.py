"""Skill steps and base placement, for tasks in the study's graph."""

import json

import pytest
from scipy.spatial.transform import Rotation

import funscene
from funscene import Robot
from funscene.robot.validation import compute_step_path
from tests.support.study_graph import STUDY_GRAPH, make_node


def list_skills(plan):
    return [step.skill for step in plan.steps]


def test_open_then_close_pushes_drawer_from_open_position(study):
    plan = study.plan("Open the top drawer, then close it")
    assert list_skills(plan)[:4] == ["navigate", "grasp", "pull", "release"]
    assert list_skills(plan)[4:] == ["navigate", "grasp", "push", "release"]
    navigate, _, pull, *_, push, _ = plan.steps
    assert (pull.node, pull.position, pull.direction) == ("h0", (0, 1.98, 0.7), (0, -1, 0))
    assert push.direction == (0, 1, 0)
    assert push.position[1] == pytest.approx(1.98 - pull.travel_m)
    gripper_rotation = Rotation.from_quat(pull.orientation).as_matrix()
    assert gripper_rotation[:, 2] == pytest.approx([0, 1, 0], abs=1e-3)
    assert abs(gripper_rotation[2, 1]) > 0.99
    assert navigate.position[2] == 0
    assert 1.98 - 0.95 < navigate.position[1] < push.position[1] - 0.22


@pytest.mark.parametrize("object_name", ["top drawer", "door"])
def test_closing_already_closed_object_limits_travel(study, object_name):
    plan = study.plan(f"Close the {object_name}")
    [push] = (step for step in plan.steps if step.skill == "push")
    assert push.arc is None and push.travel_m <= 0.01
    assert "shut" in plan.text


def test_motion_adjective_filters_doors_by_joint_type(study):
    door_id = study.plan("Open the door").goals[0].object
    assert study.plan("Open the hinged door").goals[0].object == door_id
    assert door_id not in study.ask("Open the sliding door").nodes


def test_lever_is_rotated_before_door_is_pulled(study):
    _, _, rotate, pull, release = study.plan("Open the door").steps
    assert (rotate.skill, rotate.direction, pull.skill) == ("rotate", (0, 0, -1), "pull")
    assert rotate.arc.origin[0] > rotate.position[0]
    assert pull.direction[1] < -0.99
    assert compute_step_path(pull)[-1] == pytest.approx(release.position, abs=1e-3)


def test_unknown_joint_type_is_probed_before_pull(study):
    plan = study.plan("Open the cupboard", robot=Robot(highest_m=3))
    assert list_skills(plan)[2:4] == ["probe", "pull"]
    assert plan.steps[2].options[:2] == [(0, -1, 0), (1, 0, 0)]


def test_base_placement_avoids_furniture_boxes(tmp_path):
    def plan_with_table(center_y_m, width_m):
        table = make_node("t", "object", "table", [0, center_y_m, 0.4], [width_m, 1, 0.8])
        graph = STUDY_GRAPH | {"nodes": [*STUDY_GRAPH["nodes"], table]}
        (tmp_path / "scene.json").write_text(json.dumps(graph))
        return funscene.load(tmp_path).plan("Open the top drawer")

    assert abs(plan_with_table(1.1, 0.5).steps[0].position[0]) > 0.25 + 0.2
    assert "no free floor" in plan_with_table(1.4, 3).text
