"""Compliant control of a grasped handle or knob, whose kinematic constraint is unknown."""

import math
from dataclasses import dataclass

import numpy as np

from funscene.scene.geometry import normalize_vectors
from funscene.sim.control import CONTROL_PERIOD_S, ArmController
from funscene.sim.pose import Pose, matrix_to_rotation_vector, rotation_vector_to_matrix

LINEAR_SPEED_M_S = 0.08
ANGULAR_SPEED_RAD_S = 0.6
MAX_FORCE_N = 30.0  # Well below the force at which the grasp slips.
FORCE_GAIN_N_M = 600  # The force added in each cycle, per meter by which progress falls short.
ROTATION_STIFFNESS_N_M = 300  # Low, because the true axis always differs from the planned one.
STALL_TIMEOUT_S = 0.4
MOTION_TIMEOUT_S = 20.0
MIN_GRASP_WIDTH_M = 0.004  # With a smaller opening, the gripper is empty.
# The angle between the approach axis and the line from the shoulder, above which swivel is applied.
MAX_WRIST_BEND_RAD = math.radians(40)
MAX_SWIVEL_RAD = math.radians(35)  # Beyond this, the side of the gripper collides with the door.
_TANGENT_WINDOW_CYCLES = 10  # The path's tangent is estimated from the chord over this many cycles.


def compute_swivel(shoulder: np.ndarray, nominal_pose: Pose) -> np.ndarray:
    """Return a (3,) rotation vector about the grasped bar that reduces the wrist's bend.

    `nominal_pose` faces the surface. The swivel turns it toward the line from the (3,) `shoulder`.
    """
    bar_axis, approach_axis = nominal_pose.rotation[:, 0], nominal_pose.rotation[:, 2]
    offset = nominal_pose.position - shoulder
    bend_rad = math.atan2(np.cross(approach_axis, offset) @ bar_axis, approach_axis @ offset)
    swivel_rad = np.clip(abs(bend_rad) - MAX_WRIST_BEND_RAD, 0, MAX_SWIVEL_RAD)
    return bar_axis * math.copysign(swivel_rad, bend_rad)


@dataclass
class GraspController:
    """Moves a grasped element. One is created each time the fingers close on an element."""

    controller: ArmController
    nominal_rotation: np.ndarray  # The gripper's (3, 3) rotation without swivel.
    traveled_m: float = 0.0

    @property
    def is_grasp_lost(self) -> bool:
        return self.controller.arm.opening_m < MIN_GRASP_WIDTH_M

    def follow_constraint(self, direction: np.ndarray, target_travel_m: float) -> bool:
        """Move from the unit `direction` until `traveled_m` reaches `target_travel_m`.

        Applies force along the estimated tangent of the path, with no stiffness across it. Returns
        False after a stall, a lost grasp or a timeout.
        """
        controller = self.controller
        start = controller.pose
        initial_rotation = self.nominal_rotation
        path = [start.position]
        swivel = self._compute_swivel_at(start.position)
        unswiveled_rotation = rotation_vector_to_matrix(-swivel) @ start.rotation
        initial_tangent: np.ndarray | None = None
        path_rotation = np.zeros(3)  # Low-pass filtered rotation vector, from the initial tangent.
        force_n = stalled_s = 0.0
        target_step_m = LINEAR_SPEED_M_S * CONTROL_PERIOD_S
        while self.traveled_m < target_travel_m:
            swivel_matrix = rotation_vector_to_matrix(self._compute_swivel_at(path[-1]))
            rotation = (
                swivel_matrix @ rotation_vector_to_matrix(path_rotation) @ unswiveled_rotation
            )
            controller.run_impedance_cycle(Pose(path[-1], rotation), 0.0, force_n * direction)
            path.append(controller.pose.position)
            step_m = float((path[-1] - path[-2]) @ direction)
            self.traveled_m += step_m
            force_n = min(force_n + FORCE_GAIN_N_M * (target_step_m - step_m), MAX_FORCE_N)
            is_stalled = force_n > 0.9 * MAX_FORCE_N and step_m < 0.1 * target_step_m
            stalled_s = stalled_s + CONTROL_PERIOD_S if is_stalled else 0.0
            is_timed_out = len(path) * CONTROL_PERIOD_S > MOTION_TIMEOUT_S
            if stalled_s > STALL_TIMEOUT_S or self.is_grasp_lost or is_timed_out:
                return False
            chord = path[-1] - path[-min(len(path), _TANGENT_WINDOW_CYCLES)]
            # A shorter chord measures the grasp settling, and not the constraint.
            if np.linalg.norm(chord) > 0.6 * target_step_m * _TANGENT_WINDOW_CYCLES:
                direction = normalize_vectors(chord)
                if initial_tangent is None:
                    initial_tangent = direction
                measured_rotation = _compute_rotation_between(initial_tangent, direction)
                path_rotation += 0.3 * (measured_rotation - path_rotation)
                self.nominal_rotation = rotation_vector_to_matrix(path_rotation) @ initial_rotation
        return True

    def rotate_element(
        self, axis: np.ndarray, origin: np.ndarray | None, angle_rad: float
    ) -> float:
        """Rotate by `angle_rad` about the unit `axis`, and return the angle actually reached.

        The axis passes through the (3,) `origin`, or through the fingertips if that is None.
        """
        controller = self.controller
        start = controller.pose
        if origin is None:
            origin = start.position
        commanded_rad = measured_rad = stalled_s = 0.0
        target_step_rad = ANGULAR_SPEED_RAD_S * CONTROL_PERIOD_S
        while (
            measured_rad < angle_rad - 0.01
            and stalled_s < STALL_TIMEOUT_S
            and not self.is_grasp_lost
        ):
            commanded_rad = min(commanded_rad + target_step_rad, measured_rad + 0.05)
            rotation = rotation_vector_to_matrix(axis * commanded_rad)
            target = Pose(origin + rotation @ (start.position - origin), rotation @ start.rotation)
            controller.run_impedance_cycle(target, ROTATION_STIFFNESS_N_M)
            previous_rad = measured_rad
            rotation_vector = matrix_to_rotation_vector(controller.pose.rotation @ start.rotation.T)
            measured_rad = float(rotation_vector @ axis)
            is_stalled = measured_rad - previous_rad < 0.1 * target_step_rad
            stalled_s = stalled_s + CONTROL_PERIOD_S if is_stalled else 0.0
        self.nominal_rotation = (
            rotation_vector_to_matrix(axis * measured_rad) @ self.nominal_rotation
        )
        return measured_rad

    def _compute_swivel_at(self, position: np.ndarray) -> np.ndarray:
        return compute_swivel(self.controller.arm.shoulder, Pose(position, self.nominal_rotation))


def _compute_rotation_between(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the rotation vector that maps the unit vector `source` to `target`."""
    return normalize_vectors(np.cross(source, target)) * math.acos(np.clip(source @ target, -1, 1))
