"""Skill primitives: the steps that operate one element, computed from its geometry."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from funscene.ontology.categories import get_category
from funscene.ontology.tokenization import tokenize_text
from funscene.scene.geometry import (
    axis_angle_to_matrix,
    compute_facing_axes,
    matrix_to_quaternion,
    normalize_vectors,
    quaternion_to_matrix,
)
from funscene.scene.graph import Node, Quaternion, Vector, round_vector
from funscene.scene.plan import Action, Arc, PlanStep, Skill

DOOR_ANGLE_RAD = math.radians(60)
LEVER_ANGLE_RAD = math.radians(35)
KNOB_ANGLE_RAD = math.radians(60)
PROBE_ANGLE_RAD = math.radians(10)
DRAWER_TRAVEL_M = 0.25
PROBE_TRAVEL_M = 0.02
SEATING_TRAVEL_M = 0.01  # For closing a door or drawer that is assumed to be closed already.
PRESS_TRAVEL_M = 0.01
PLUG_TRAVEL_M = 0.02
RETREAT_DISTANCE_M = 0.08
MIN_LEVER_LENGTH_M = 0.08  # A shorter handle rotates about its own center.
MAX_ROCKER_OFFSET_M = 0.025

ROTATE_VERBS = {"rotate", "turn", "twist"}
PRESS_VERBS = {"press", "push", "flip", "step"}
OPEN_VERBS = {"open", "close", "pull", "slide", "swing"}
PRESSABLE_CATEGORIES = {"button", "control panel", "light switch", "remote"}
SOCKET_CATEGORIES = {"outlet", "power strip"}
VALVE_CATEGORIES = {"sink", "bathtub", "shower", "radiator"}  # Here, "open" refers to a valve.
LATCHED_CATEGORIES = {"door", "window"}

type GraspPose = tuple[Vector, Quaternion]


@dataclass(frozen=True)
class SkillContext:
    """The inputs for planning `action` on `element`. Vectors are in the capture's frame."""

    action: Action
    element: Node
    target: Node | None  # The object that the element operates.
    relation: str
    surface_normal: np.ndarray  # (3,) unit vector from the element toward the robot.
    up: np.ndarray
    is_open: bool = False  # Set by an earlier step. Everything is assumed closed in the scan.
    last_grasp_pose: GraspPose | None = None  # From the `Outcome` of the last motion, if known.

    @property
    def axes(self) -> np.ndarray:
        """The (3, 3) matrix whose columns point right, up and outward from the element."""
        return compute_facing_axes(self.surface_normal, self.up)

    @property
    def element_category(self) -> str:
        return get_category(self.element.label, "element").name

    @property
    def target_category(self) -> str | None:
        return get_category(self.target.label, "object").name if self.target else None

    @property
    def relation_tokens(self) -> set[str]:
        """The tokens of `relation`, without "turn on" and "turn off", which imply no rotation."""
        return set(tokenize_text(self.relation.replace("turn on", "").replace("turn off", "")))

    @property
    def is_rotary(self) -> bool:
        """Whether the element rotates. That includes a door lever that is "pushed down"."""
        is_lever = "lever" in tokenize_text(self.element.label) or "down" in self.relation_tokens
        is_door_lever = is_lever and self.target_category in LATCHED_CATEGORIES
        return bool(self.relation_tokens & ROTATE_VERBS) or is_door_lever


def create_skill_steps(context: SkillContext) -> list[PlanStep]:
    """Select a skill from the category and relation in `context`, and return its steps."""
    category, tokens = context.element_category, context.relation_tokens
    is_rotary, is_pressed = context.is_rotary, bool(tokens & PRESS_VERBS)
    if category in SOCKET_CATEGORIES and "power" in tokens:
        return _create_plug_steps(context)
    if category in PRESSABLE_CATEGORIES and (is_pressed or not is_rotary):
        return [_create_press_step(context)]
    if is_pressed and not is_rotary:
        return [_create_press_step(context)]
    is_valve = category == "tap" or (is_rotary and context.target_category in VALVE_CATEGORIES)
    if tokens & OPEN_VERBS and not is_valve:
        return _create_open_or_close_steps(context)
    return _create_knob_steps(context)


def apply_probe_result(step: PlanStep, probe: PlanStep, free_direction: np.ndarray) -> PlanStep:
    """Redirect `step`, which follows `probe`, along the (3,) `free_direction` that it reported."""
    if probe.arc:
        if step.arc is None or free_direction @ np.array(probe.direction) > 0:
            return step
        arc = step.arc.model_copy(update={"axis": round_vector(-np.array(step.arc.axis))})
        return step.model_copy(update={"arc": arc, "direction": round_vector(free_direction)})
    if step.skill == "release":
        position = probe.position + math.dist(step.position, probe.position) * free_direction
        return step.model_copy(update={"position": round_vector(position)})
    return step.model_copy(update={"direction": round_vector(free_direction)})


@dataclass(frozen=True)
class _GripperPose:
    position: np.ndarray  # (3,) contact point, in meters.
    rotation: np.ndarray  # (3, 3). The gripper points along z and closes along y.

    @property
    def approach_axis(self) -> np.ndarray:
        return self.rotation[:, 2]

    def translate_by(self, offset: np.ndarray) -> _GripperPose:
        return _GripperPose(self.position + offset, self.rotation)

    def rotate_about(self, axis: np.ndarray, origin: np.ndarray, angle_rad: float) -> _GripperPose:
        rotation = axis_angle_to_matrix(axis, angle_rad)
        return _GripperPose(origin + rotation @ (self.position - origin), rotation @ self.rotation)


def _create_step(
    context: SkillContext, skill: Skill, pose: _GripperPose, direction: np.ndarray, **fields: Any
) -> PlanStep:
    return PlanStep(
        skill=skill,
        node=context.element.id,
        position=round_vector(pose.position),
        orientation=round_vector(matrix_to_quaternion(pose.rotation)),
        direction=round_vector(normalize_vectors(direction)),
        **fields,
    )


def _create_release_step(
    context: SkillContext, pose: _GripperPose, direction: np.ndarray
) -> PlanStep:
    return _create_step(context, "release", pose, direction, travel_m=RETREAT_DISTANCE_M)


def _create_arc(axis: np.ndarray, origin: np.ndarray, angle_rad: float) -> Arc:
    return Arc(
        axis=round_vector(normalize_vectors(axis)),
        origin=round_vector(origin),
        angle_rad=round(angle_rad, 4),
    )


def _compute_contact_pose(context: SkillContext) -> _GripperPose:
    """Return the pose at the scanned element: facing it, and closing across its narrower side."""
    normal = context.surface_normal
    right, up, _ = context.axes.T
    width, height = context.element.to_box().compute_half_extents(context.axes[:, :2])
    closing_axis = up if width > 1.5 * height and abs(normal @ up) < 0.7 else right
    closing_axis = normalize_vectors(closing_axis - (closing_axis @ normal) * normal)
    gripper_rotation = np.column_stack([np.cross(closing_axis, -normal), closing_axis, -normal])
    return _GripperPose(np.array(context.element.center), gripper_rotation)


def _get_last_grasp_pose(context: SkillContext) -> _GripperPose | None:
    if context.last_grasp_pose is None:
        return None
    position, orientation = context.last_grasp_pose
    return _GripperPose(np.array(position), quaternion_to_matrix(orientation))


def _create_press_step(context: SkillContext) -> PlanStep:
    pose = _compute_contact_pose(context)
    note = ""
    if context.element_category == "light switch":  # A rocker pressed at its center does not move.
        sign = -1 if context.action in ("off", "down") else 1
        half_height_m = context.element.to_box().compute_half_extents(context.axes)[1]
        pose = pose.translate_by(sign * context.up * min(0.45 * half_height_m, MAX_ROCKER_OFFSET_M))
        note = f"its {'upper' if sign > 0 else 'lower'} half"
    inward = -context.surface_normal
    return _create_step(context, "press", pose, inward, travel_m=PRESS_TRAVEL_M, note=note)


def _create_plug_steps(context: SkillContext) -> list[PlanStep]:
    pose, normal = _compute_contact_pose(context), context.surface_normal
    if context.action != "off":
        note = "with the plug in hand"
        return [_create_step(context, "plug", pose, -normal, travel_m=PLUG_TRAVEL_M, note=note)]
    return [
        _create_step(context, "grasp", pose, -normal, note="the plug"),
        _create_step(context, "pull", pose, normal, travel_m=PLUG_TRAVEL_M),
        _create_release_step(context, pose.translate_by(PLUG_TRAVEL_M * normal), normal),
    ]


def _create_knob_steps(context: SkillContext) -> list[PlanStep]:
    """Assume that clockwise increases. A probe confirms it, because the scan does not show it."""
    pose, normal = _compute_contact_pose(context), context.surface_normal
    if last_pose := _get_last_grasp_pose(context):  # The knob's ridge has rotated with it.
        pose = last_pose
    elif context.is_open:
        pose = pose.rotate_about(-normal, pose.position, KNOB_ANGLE_RAD)
    sign = -1 if context.action in ("off", "down", "close") else 1
    axis = -sign * normal
    tangent = sign * context.axes[:, 0]  # The direction in which the top of the knob moves.
    steps = [_create_step(context, "grasp", pose, -normal)]
    # A knob in the middle of its range rotates both ways, so a probe would be uninformative.
    if context.action not in ("up", "down"):
        options = [round_vector(tangent), round_vector(-tangent)]
        probe_arc = _create_arc(axis, pose.position, PROBE_ANGLE_RAD)
        steps.append(_create_step(context, "probe", pose, tangent, arc=probe_arc, options=options))
    arc = _create_arc(axis, pose.position, KNOB_ANGLE_RAD)
    return [
        *steps,
        _create_step(context, "rotate", pose, tangent, arc=arc),
        _create_release_step(context, pose, normal),
    ]


@dataclass(frozen=True)
class _Stroke:
    """The motion of a door or drawer: an optional probe, and then a pull or a push."""

    start: _GripperPose
    end: _GripperPose
    step: PlanStep
    probe: PlanStep | None = None


def _create_open_or_close_steps(context: SkillContext) -> list[PlanStep]:
    motion = context.target.motion if context.target else None
    if motion and motion.type == "hinge" and motion.axis and motion.origin:
        axis, origin = normalize_vectors(motion.axis), np.array(motion.origin)
        stroke = _plan_revolute_stroke(context, axis, origin)
    else:
        stroke = _plan_linear_stroke(context)
    stroke_step = stroke.step
    if context.action == "close" and not context.is_open:  # A full stroke would force the joint.
        note = "the scan shows it shut, so this only pushes it home"
        stroke_step = stroke_step.model_copy(
            update={"arc": None, "travel_m": SEATING_TRAVEL_M, "note": note}
        )
    steps = [_create_step(context, "grasp", stroke.start, stroke.start.approach_axis)]
    if context.is_rotary and context.action != "close":
        steps.append(_create_unlatch_step(context))
    if stroke.probe:
        steps.append(stroke.probe)
    release_step = _create_release_step(context, stroke.end, -stroke.end.approach_axis)
    return [*steps, stroke_step, release_step]


def _plan_revolute_stroke(context: SkillContext, axis: np.ndarray, origin: np.ndarray) -> _Stroke:
    """Plan an arc about the hinge through `origin`. A positive rotation about `axis` opens it."""
    is_closing = context.action == "close"
    sign = -1 if is_closing else 1
    closed_pose = _compute_contact_pose(context)
    open_pose = closed_pose.rotate_about(axis, origin, DOOR_ANGLE_RAD)
    start = _get_last_grasp_pose(context) or (open_pose if context.is_open else closed_pose)
    tangent = sign * np.cross(axis, start.position - origin)
    step = _create_step(
        context,
        "push" if is_closing else "pull",
        start,
        tangent,
        arc=_create_arc(sign * axis, origin, DOOR_ANGLE_RAD),
        note="it opens away from you" if sign * tangent @ context.surface_normal < 0 else "",
    )
    return _Stroke(start, closed_pose if is_closing else open_pose, step)


def _plan_linear_stroke(context: SkillContext) -> _Stroke:
    """Plan a straight motion for a prismatic joint, or for a joint of unknown type."""
    normal = context.surface_normal
    motion = context.target.motion if context.target else None
    is_prismatic = motion is not None and motion.type == "slide"
    is_drawer = "drawer" in context.relation_tokens or context.target_category == "drawer"
    axis = normalize_vectors(motion.axis) if motion and is_prismatic and motion.axis else normal
    travel_m = DRAWER_TRAVEL_M
    if context.target and not (is_drawer and axis @ normal > 0.7):
        width_m = 2 * context.target.to_box().compute_half_extents(context.axes)[0]
        travel_m = round(float(np.clip(0.7 * width_m, 0.1, 0.5)), 3)
    closed_pose = _compute_contact_pose(context)
    open_pose = closed_pose.translate_by(travel_m * axis)
    start = _get_last_grasp_pose(context) or (open_pose if context.is_open else closed_pose)
    if context.last_grasp_pose and not is_prismatic:
        axis = -start.approach_axis  # The joint may be a hinge, which has rotated the gripper.
    if context.action == "close":
        step = _create_step(context, "push", start, -axis, travel_m=travel_m)
        return _Stroke(start, closed_pose, step)
    step = _create_step(context, "pull", start, axis, travel_m=travel_m)
    if is_drawer or is_prismatic:
        return _Stroke(start, open_pose, step)
    options = [round_vector(direction) for direction in _list_probe_directions(context)]
    probe = _create_step(context, "probe", start, axis, travel_m=PROBE_TRAVEL_M, options=options)
    step.note = "the way that gave, following its curve"
    return _Stroke(start, open_pose, step, probe)


def _compute_direction_to_center(context: SkillContext) -> np.ndarray:
    """Return the unit vector, left or right, from the element toward its target's center."""
    right = context.axes[:, 0]
    offset = np.subtract((context.target or context.element).center, context.element.center)
    return right if offset @ right >= 0 else -right


def _list_probe_directions(context: SkillContext) -> list[np.ndarray]:
    """Return outward, both lateral directions (a sliding door), and inward (a room door)."""
    lateral = _compute_direction_to_center(context)
    return [context.surface_normal, lateral, -lateral, -context.surface_normal]


def _create_unlatch_step(context: SkillContext) -> PlanStep:
    """Rotate a door's knob or lever.

    A horizontal lever pivots at the end nearer the door's edge, and is pushed down. A vertical one
    pivots at its top, and swings toward the door's center.
    """
    pose = _compute_contact_pose(context)
    width_m, height_m = 2 * context.element.to_box().compute_half_extents(context.axes[:, :2])
    if max(width_m, height_m) < MIN_LEVER_LENGTH_M:
        arc = _create_arc(-context.surface_normal, pose.position, KNOB_ANGLE_RAD)
        return _create_step(context, "rotate", pose, context.axes[:, 0], arc=arc, note="to unlatch")
    toward_center = _compute_direction_to_center(context)
    if width_m > height_m:
        lever_arm, tangent = toward_center * width_m / 2, -context.up
    else:
        lever_arm, tangent = -context.up * height_m / 2, toward_center
    arc = _create_arc(np.cross(lever_arm, tangent), pose.position - lever_arm, LEVER_ANGLE_RAD)
    return _create_step(context, "rotate", pose, tangent, arc=arc, note="to unlatch, and hold it")
