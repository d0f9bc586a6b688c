"""Inverse kinematics (IK) by damped least squares, and selection among redundant solutions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from funscene.sim.franka import Franka
from funscene.sim.pose import Pose

# Elbow up and gripper retracted, which minimizes the volume swept by rotating about the base.
TUCKED_ANGLES = np.array([0.0, -1.3, 0.0, -2.8, 0.0, 0.3, 0.0])
LIMIT_MARGIN_RAD = 0.08
MAX_ITERATIONS = 60
POSE_TOLERANCE = 0.002  # Meters or radians, for each component of the pose error.
DAMPING = 0.002
MAX_STEP_RAD = 0.3
# Cost per squared radian of each joint's deviation from the tucked configuration. The last joint
# has the highest, because the next step may rotate a knob in either direction.
DEVIATION_WEIGHTS = np.array([0.05, 0.05, 0.05, 0.05, 0.02, 0.0, 0.15])


@dataclass(frozen=True)
class Approach:
    """The (7,) joint angles for a gripper pose, and for a standoff pose behind it."""

    pose: Pose
    contact_angles: np.ndarray
    standoff_angles: np.ndarray


def solve_inverse_kinematics(
    arm: Franka, pose: Pose, initial_angles: np.ndarray
) -> np.ndarray | None:
    """Return (7,) joint angles that put the gripper at `pose`, iterating from `initial_angles`.

    Uses damped least squares. Returns None if it does not converge within the joint limits, or if
    the solution has a self-collision.
    """
    lower, upper = arm.joint_limits + [[LIMIT_MARGIN_RAD], [-LIMIT_MARGIN_RAD]]
    angles = initial_angles
    for _ in range(MAX_ITERATIONS):
        position, rotation, jacobian = arm.compute_forward_kinematics(angles)
        error = pose.compute_error(position, rotation)
        if np.abs(error).max() < POSE_TOLERANCE:
            return None if arm.has_self_collision(angles) else angles
        step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + DAMPING * np.eye(6), error)
        angles = np.clip(angles + step / max(1, np.abs(step).max() / MAX_STEP_RAD), lower, upper)
    return None


def compute_tucked_angles(arm: Franka, point: np.ndarray) -> np.ndarray:
    """Return `TUCKED_ANGLES` with the base joint rotated to face the (3,) `point`."""
    forward = arm.compute_forward_kinematics(TUCKED_ANGLES)[0] - arm.shoulder
    offset = point - arm.shoulder
    bearing_rad = np.arctan2(np.cross(forward, offset)[2], forward[:2] @ offset[:2])
    return np.clip([bearing_rad, *TUCKED_ANGLES[1:]], *arm.joint_limits)


def select_approach(arm: Franka, pose: Pose, standoff_m: float) -> Approach | None:
    """Return the lowest-cost approach to `pose` from `standoff_m` meters behind it, if any.

    The approach's pose may be `pose` rolled by 180 degrees, because the gripper is symmetric.
    """
    tucked_angles = compute_tucked_angles(arm, pose.position)
    return min(
        _generate_approaches(arm, pose, standoff_m, base_angle=tucked_angles[0]),
        key=lambda approach: _compute_approach_cost(arm, approach, tucked_angles),
        default=None,
    )


def _generate_approaches(
    arm: Franka, pose: Pose, standoff_m: float, base_angle: float
) -> Iterator[Approach]:
    """Solve from a grid of initial angles, for both gripper rolls."""
    for sign, elbow_swivel, wrist_roll in product(
        (1, -1), (0, -0.7, 0.7), (0, -1.2, 1.2, -2.4, 2.4)
    ):
        rolled_pose = Pose(pose.position, pose.rotation * (sign, sign, 1))
        seed = np.array([base_angle - elbow_swivel, -0.5, elbow_swivel, -2.0, wrist_roll, 1.0, 0.0])
        contact_angles = solve_inverse_kinematics(arm, rolled_pose, seed)
        if contact_angles is None:
            continue
        standoff_pose = rolled_pose.translate_forward(-standoff_m)
        standoff_angles = solve_inverse_kinematics(arm, standoff_pose, contact_angles)
        if standoff_angles is not None:
            yield Approach(rolled_pose, contact_angles, standoff_angles)


def _compute_approach_cost(arm: Franka, approach: Approach, tucked_angles: np.ndarray) -> float:
    """Penalize proximity to joint limits, deviation from `tucked_angles`, and wrist singularity."""
    angles = np.array([approach.standoff_angles, approach.contact_angles])
    midpoints, half_ranges = arm.joint_limits.mean(0), np.ptp(arm.joint_limits, axis=0) / 2
    limit_cost = (((angles - midpoints) / half_ranges) ** 6).sum()
    deviation_cost = (DEVIATION_WEIGHTS * (angles - tucked_angles) ** 2).sum()
    # With a straight wrist, rotating with a door requires very large joint velocities.
    _, rotation, jacobian = arm.compute_forward_kinematics(approach.contact_angles)
    swing_velocities = np.linalg.pinv(jacobian) @ np.append(np.zeros(3), rotation[:, 0])
    return float(limit_cost + deviation_cost + 0.2 * swing_velocities @ swing_velocities)
