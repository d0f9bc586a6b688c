"""The simulated Franka behind a real one's interface: joint torques in, encoder readings out.

The controllers have no other access to the simulator.
"""

from collections.abc import Callable

import mujoco
import numpy as np

ARM_JOINT_NAMES = [f"robot:panda0_joint{number}" for number in range(1, 8)]
FINGER_JOINT_NAMES = ["robot:panda0_finger_joint1", "robot:panda0_finger_joint2"]
FINGERTIP_SITE_NAME = "fingertips"
GRIP_FORCE_N = 30.0
FINGER_SPEED_M_S = 0.05
_FINGER_STIFFNESS_N_M = 5000
_FINGERTIP_OFFSET_M = 0.26  # From the origin of the last link.


def configure_torque_control(spec: mujoco.MjSpec) -> None:
    """Replace the position servos and 4 N grip of the published arm in `spec` by real values."""
    for actuator in spec.actuators:
        actuator.set_to_motor()
        actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE  # The force limit still applies.
    for name in ARM_JOINT_NAMES:
        spec.joint(name).armature = 0.1
    for name in FINGER_JOINT_NAMES:
        spec.joint(name).armature = 1.0
        for pad in spec.joint(name).parent.geoms:
            # Torsional friction, in meters. The published 0.5 prevents any rotation in the grasp.
            pad.friction[1] = 0.005
    # One motor drives both fingers, so closing them centers the gripper on the grasped object.
    spec.add_equality(
        type=mujoco.mjtEq.mjEQ_JOINT,
        name1=FINGER_JOINT_NAMES[0],
        name2=FINGER_JOINT_NAMES[1],
        solref=(0.005, 1),
    )
    spec.body("panda0_link7").add_site(
        name=FINGERTIP_SITE_NAME, pos=(0, 0, _FINGERTIP_OFFSET_M), euler=(0, 0, -np.pi / 4), group=4
    )
    for link in spec.body("panda0_link0").find_all("body"):
        link.gravcomp = 1
    # Without these solver options, a grasped handle slips slowly under any constant load.
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10


class Franka:
    """The arm in `model` and `data`. `on_step` is called after each physics step."""

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, on_step: Callable[[], None]
    ) -> None:
        self._model = model
        self._data = data
        self._on_step = on_step
        joint_ids = [model.joint(name).id for name in ARM_JOINT_NAMES]
        finger_ids = [model.joint(name).id for name in FINGER_JOINT_NAMES]
        self._qpos_indices = model.jnt_qposadr[joint_ids]
        self._dof_indices = model.jnt_dofadr[joint_ids]
        self._finger_qpos_index = model.jnt_qposadr[finger_ids[0]]
        model.dof_damping[self._dof_indices] = (4, 4, 4, 4, 1, 1, 1)  # N m s
        model.dof_damping[model.jnt_dofadr[finger_ids]] = GRIP_FORCE_N / FINGER_SPEED_M_S
        self.timestep_s = float(model.opt.timestep)
        self.target_opening_m = 0.0  # The commanded distance between the fingers.
        self.joint_limits = model.jnt_range[joint_ids].T.copy()  # (2, 7) lower and upper, radians.
        self.shoulder = data.body("panda0_link1").xpos.copy()

        # Kinematics use a separate `MjData`, so they cannot read the state of the room.
        self._kinematics_data = mujoco.MjData(model)
        self._fingertip_site_id = model.site(FINGERTIP_SITE_NAME).id
        self._jacobian = np.zeros((6, model.nv))
        pedestal_id = int(model.body("panda0_link0").parentid[0])
        self._base_geom_ids = self._find_collision_geoms(
            [pedestal_id, *self._get_link_ids(0, 1, 2)]
        )
        self._forearm_geom_ids = self._find_collision_geoms(self._get_link_ids(5, 6, 7))

    @property
    def joint_angles(self) -> np.ndarray:
        """The (7,) measured angles, in radians."""
        return self._data.qpos[self._qpos_indices]

    @property
    def joint_velocities(self) -> np.ndarray:
        """The (7,) measured velocities, in radians per second."""
        return self._data.qvel[self._dof_indices]

    @property
    def opening_m(self) -> float:
        """The measured distance between the fingers."""
        return 2 * float(self._data.qpos[self._finger_qpos_index])

    def apply_torques(self, torques: np.ndarray) -> None:
        """Apply the (7,) `torques`, in N m, for one physics step. Gravity is compensated."""
        finger_force_n = _FINGER_STIFFNESS_N_M * (self.target_opening_m - self.opening_m)
        self._data.ctrl[:7] = torques
        self._data.ctrl[7:] = min(max(finger_force_n, -GRIP_FORCE_N), GRIP_FORCE_N)
        mujoco.mj_step(self._model, self._data)
        self._on_step()

    def compute_forward_kinematics(
        self, angles: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the fingertips' (3,) position, (3, 3) rotation and (6, 7) Jacobian at `angles`."""
        model, data, site_id = self._model, self._kinematics_data, self._fingertip_site_id
        data.qpos[self._qpos_indices] = angles
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacSite(model, data, self._jacobian[:3], self._jacobian[3:], site_id)
        position = data.site_xpos[site_id].copy()
        rotation = data.site_xmat[site_id].reshape(3, 3).copy()
        return position, rotation, self._jacobian[:, self._dof_indices]

    def has_self_collision(self, angles: np.ndarray, margin_m: float = 0.015) -> bool:
        """Return whether the forearm is within `margin_m` of the base at the (7,) `angles`."""
        self.compute_forward_kinematics(angles)
        model, data = self._model, self._kinematics_data
        return any(
            mujoco.mj_geomDistance(model, data, base_id, forearm_id, 2 * margin_m, None) < margin_m
            for base_id in self._base_geom_ids
            for forearm_id in self._forearm_geom_ids
        )

    def _get_link_ids(self, *link_numbers: int) -> list[int]:
        return [self._model.body(f"panda0_link{number}").id for number in link_numbers]

    def _find_collision_geoms(self, body_ids: list[int]) -> list[int]:
        mask = np.isin(self._model.geom_bodyid, body_ids) & (self._model.geom_contype > 0)
        return np.flatnonzero(mask).tolist()
