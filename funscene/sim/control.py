"""Arm control: joint-space PD control in free space, and Cartesian impedance control in contact."""

import numpy as np

from funscene.sim.franka import Franka
from funscene.sim.pose import Pose, rotation_vector_to_matrix

LINEAR_STIFFNESS_N_M = 1500.0
ANGULAR_STIFFNESS_NM_RAD = 40.0
CONTROL_PERIOD_S = 0.02  # Between Cartesian targets. Torques are updated at every physics step.
GRIPPER_SPEED_M_S = 0.15
MEAN_JOINT_SPEED_RAD_S = 1.3  # The peak speed stays under the Franka's limit of 2.17.
MAX_TRACKING_ERROR_RAD = 0.08  # A larger error at any joint is treated as a collision.

_JOINT_STIFFNESS = np.array([600, 600, 600, 600, 150, 150, 100])  # N m / rad
_JOINT_DAMPING = np.array([50, 50, 40, 40, 8, 8, 5])  # N m s / rad
_CARTESIAN_DAMPING = np.array([120, 120, 120, 3, 3, 3])  # N s / m, and then N m s / rad
_LIMIT_MARGIN_RAD = 0.15  # Within this distance of its limit, a joint is pushed back.


class MotionError(Exception):
    """A step cannot be executed. The message becomes the `detail` of its outcome."""


class ArmController:
    """Torque controllers for `arm`. Each method steps the simulation until its motion ends."""

    def __init__(self, arm: Franka) -> None:
        self.arm = arm
        # The null-space target, which fixes the elbow: the gripper's pose leaves it unconstrained.
        self._nominal_angles = arm.joint_angles

    @property
    def pose(self) -> Pose:
        """The current pose of the gripper."""
        position, rotation, _ = self.arm.compute_forward_kinematics(self.arm.joint_angles)
        return Pose(position, rotation)

    def move_joints(self, target_angles: np.ndarray) -> None:
        """Follow a cubic trajectory to the (7,) `target_angles`, or raise `MotionError`."""
        arm = self.arm
        start_angles = arm.joint_angles
        displacement = target_angles - start_angles
        duration_s = 0.3 + np.abs(displacement).max() / MEAN_JOINT_SPEED_RAD_S
        for phase in np.linspace(0, 1, round(duration_s / arm.timestep_s)):
            error = start_angles + phase**2 * (3 - 2 * phase) * displacement - arm.joint_angles
            if np.abs(error).max() > MAX_TRACKING_ERROR_RAD:
                raise MotionError("the arm bumped into something on its way")
            target_velocities = 6 * phase * (1 - phase) * displacement / duration_s
            velocity_error = target_velocities - arm.joint_velocities
            arm.apply_torques(_JOINT_STIFFNESS * error + _JOINT_DAMPING * velocity_error)
        self._nominal_angles = target_angles

    def run_impedance_cycle(
        self,
        target: Pose,
        stiffness_n_m: float = LINEAR_STIFFNESS_N_M,
        force_n: np.ndarray | float = 0.0,
    ) -> None:
        """Track `target` for one control period, adding the (3,) feedforward force `force_n`."""
        arm = self.arm
        gains = np.repeat([stiffness_n_m, ANGULAR_STIFFNESS_NM_RAD], 3)
        lower, upper = arm.joint_limits + [[_LIMIT_MARGIN_RAD], [-_LIMIT_MARGIN_RAD]]
        angles = arm.joint_angles
        _, _, jacobian = arm.compute_forward_kinematics(angles)
        null_vector = np.linalg.svd(jacobian).Vh[
            -1
        ]  # A joint motion that leaves the gripper fixed.
        posture_torques = 5 * null_vector * (null_vector @ (self._nominal_angles - angles))
        posture_torques += 40 * (angles.clip(lower, upper) - angles)
        for _ in range(round(CONTROL_PERIOD_S / arm.timestep_s)):
            position, rotation, jacobian = arm.compute_forward_kinematics(arm.joint_angles)
            wrench = gains * target.compute_error(position, rotation)
            wrench -= _CARTESIAN_DAMPING * (jacobian @ arm.joint_velocities)
            wrench[:3] += force_n
            arm.apply_torques(jacobian.T @ wrench + posture_torques)

    def hold_pose(
        self, target: Pose, duration_s: float, stiffness_n_m: float = LINEAR_STIFFNESS_N_M
    ) -> None:
        """Track the fixed pose `target` for `duration_s` seconds."""
        for _ in range(round(duration_s / CONTROL_PERIOD_S)):
            self.run_impedance_cycle(target, stiffness_n_m)

    def move_gripper(
        self, target: Pose, speed_m_s: float = GRIPPER_SPEED_M_S, max_force_n: float = 30.0
    ) -> bool:
        """Make a guarded straight move to `target`. Return False if stopped by `max_force_n`."""
        start = self.pose
        translation, rotation_vector = np.split(
            target.compute_error(start.position, start.rotation), 2
        )
        length_m = float(np.linalg.norm(translation))
        duration_s = max(
            length_m / speed_m_s, float(np.linalg.norm(rotation_vector))
        )  # At 1 rad/s.
        cycle_count = 1 + round(duration_s / CONTROL_PERIOD_S)
        direction = translation / max(length_m, 1e-9)
        previous_position = start.position
        # The extra cycles at fraction 1 let the gripper settle.
        for fraction in np.minimum(np.arange(1, cycle_count + 10) / cycle_count, 1):
            setpoint = start.position + fraction * translation
            rotation = rotation_vector_to_matrix(fraction * rotation_vector) @ start.rotation
            self.run_impedance_cycle(Pose(setpoint, rotation))
            position = self.pose.position
            # During motion, the tracking error is due to damping and inertia, not to contact.
            progress_m = (position - previous_position) @ direction
            is_stalled = progress_m < 0.2 * speed_m_s * CONTROL_PERIOD_S
            if (
                is_stalled
                and LINEAR_STIFFNESS_N_M * (setpoint - position) @ direction > max_force_n
            ):
                return False
            previous_position = position
        return True
