"""The ground-truth state of the simulated kitchen, read from its joints."""

from dataclasses import dataclass

import numpy as np

from funscene.sim.executor import KitchenArm
from funscene.sim.lamps import update_lamps

# Part name in tests/support/demo_truth.json -> MuJoCo joint name.
_JOINT_NAMES = {
    "microwave_door": "microwave",
    "left_hinged_door": "left_hinge_cabinet",
    "right_hinged_door": "right_hinge_cabinet",
    "sliding_door": "slide_cabinet",
    **{f"knob_{number}": f"knob_Joint_{number}" for number in range(1, 5)},
    **{f"switch_{number}": f"switch_{number}" for number in range(3)},
}


@dataclass(frozen=True)
class KitchenState:
    """The joint and lamp states by which tests and benchmarks verify a task."""

    # By part name, from the closed or off position: radians, or meters for the sliding door.
    joint_displacements: dict[str, float]
    lamp_states: dict[str, bool]  # by lamp name; True if on
    kettle_displacement_m: float  # the kettle is a free body, so this reveals a collision


def read_kitchen_state(arm: KitchenArm) -> KitchenState:
    """Return the current state of the kitchen that `arm` simulates."""
    joint_displacements = {
        part_name: abs(float(arm.data.joint(joint_name).qpos[0]))
        for part_name, joint_name in _JOINT_NAMES.items()
    }
    kettle_offset = arm.data.body("kettle").xpos[:2] - arm.model.body("kettle").pos[:2]
    lamp_states = update_lamps(arm.model, arm.data)
    return KitchenState(joint_displacements, lamp_states, float(np.linalg.norm(kettle_offset)))
