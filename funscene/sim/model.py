"""The demo kitchen: the Franka Kitchen at human scale, in a room with three switched lamps.

Example:
    model = build_kitchen(with_arm=True, wiring=("pendant", "table_lamp", "floor_lamp")).compile()
    data = reset_kitchen(model)
    mujoco.mj_step(model, data)
    update_lamps(model, data)  # Before each rendering.
"""

from collections.abc import Sequence
from importlib.metadata import distribution

import mujoco
import numpy as np

from funscene.sim.camera import add_camera
from funscene.sim.lamps import LAMPS, add_lamps, add_switches, update_lamps
from funscene.sim.room import add_room

SCALE = 0.9 / 1.6  # The published model's counter is 1.6 m high.
# The lamps that the switches operate, left to right. The assignment follows neither distance nor
# order, so that it cannot be inferred from positions.
DEFAULT_WIRING = ("table_lamp", "pendant", "floor_lamp")
# With a higher base, the gripper cannot approach the middle switch along its normal.
ARM_BASE_POSITION = (-0.03, -0.27, 0.75)
ARM_HOME_QPOS = (0.0, -1.0, 0.0, -2.5, 0.0, 0.6, 0.0, 0.04, 0.04)  # 7 joints and 2 fingers.

_MODEL_FILE = "gymnasium_robotics/envs/assets/kitchen_franka/kitchen_assets/kitchen_env_model.xml"


def build_kitchen(with_arm: bool = False, wiring: Sequence[str] = DEFAULT_WIRING) -> mujoco.MjSpec:
    """Return the uncompiled model, in which `switch_{i}` operates the lamp named `wiring[i]`."""
    if sorted(wiring) != sorted(LAMPS):
        raise ValueError(f"wiring must be a permutation of {LAMPS}, not {tuple(wiring)}")
    # Located without importing the package, which would register all of its environments.
    model_file = distribution("gymnasium-robotics").locate_file(_MODEL_FILE)
    spec = mujoco.MjSpec.from_file(str(model_file))
    _remove_unused_elements(spec)
    _adjust_appearance(spec)
    _scale_kitchen(spec)
    pedestal = spec.body("panda0_link0").parent
    if with_arm:
        pedestal.pos = ARM_BASE_POSITION
        pedestal.geoms[0].size[1] = ARM_BASE_POSITION[2] / 2
        pedestal.geoms[0].pos[2] = -ARM_BASE_POSITION[2] / 2
    else:
        spec.delete(pedestal)
    add_room(spec)
    add_lamps(spec)
    add_switches(spec, wiring)
    add_camera(spec)
    return spec


def reset_kitchen(model: mujoco.MjModel) -> mujoco.MjData:
    """Return a new state for `model`: doors closed, lamps off, and any arm at its home position."""
    data = mujoco.MjData(model)
    if model.nu:
        data.qpos[model.jnt_qposadr[model.actuator_trnid[:, 0]]] = ARM_HOME_QPOS
        data.ctrl[:] = ARM_HOME_QPOS
    mujoco.mj_forward(model, data)
    update_lamps(model, data)
    return data


def _remove_unused_elements(spec: mujoco.MjSpec) -> None:
    """Delete the published lights, floor and partial walls, and a switch with no visible lamp."""
    for element in [*spec.keys, *spec.lights, *spec.cameras, *spec.worldbody.sites]:
        spec.delete(element)
    spec.delete(spec.geom("floor"))
    spec.delete(spec.texture("skybox"))
    for name in ("backwall", "lightswitchbaseroot", "lightblock_hinge"):
        spec.delete(spec.body(name))


def _adjust_appearance(spec: mujoco.MjSpec) -> None:
    """Make the fixtures resemble a real kitchen's. Lengths are in the published, unscaled units."""
    # On the left burner, the kettle occludes the microwave and blocks the path to its handle.
    spec.body("kettle").pos = (0.22, 0.34, 1.619)
    # A transparent pane would make depth and color inconsistent.
    spec.material("micro_window").rgba = (0.05, 0.06, 0.07, 1)
    spec.material("micro_black").rgba = (0.72, 0.72, 0.73, 1)
    for name in ("M_hinge_metal", "M_slide_metal", "counter_metal", "oven_metal"):
        spec.material(name).emission = 0.25  # The texture is darker than brushed steel.
    # In the published model, the wall cabinets and their doors are indistinguishable in color.
    for cabinet in ("hingecab", "slide"):
        for geom in spec.body(cabinet).geoms:
            geom.rgba = (0.2, 0.22, 0.28, 1)
    for door in ("hingeleftdoor", "hingerightdoor", "slidelink"):
        for geom in spec.body(door).geoms:
            if geom.type == mujoco.mjtGeom.mjGEOM_BOX:
                geom.size[0] -= 0.004

    def add_keypad_box(
        x: float, z: float, width: float, height: float, y: float, gray: float
    ) -> None:
        spec.body("microroot").add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=(x, y, z),
            size=(width / 2, 0.002, height / 2),
            rgba=(gray, gray * 1.05, gray * 1.05, 1),
        )

    add_keypad_box(0.26, 0.215, 0.14, 0.28, y=-0.222, gray=0.08)
    add_keypad_box(0.26, 0.315, 0.11, 0.042, y=-0.224, gray=0.35)
    for x in (0.22, 0.26, 0.30):
        for z in np.linspace(0.105, 0.255, 5):
            add_keypad_box(x, z, 0.028, 0.02, y=-0.224, gray=0.7)


def _scale_kitchen(spec: mujoco.MjSpec) -> None:
    mesh_names = set()
    for root in (spec.body("desk"), spec.body("kettle")):
        for body in [root, *root.find_all("body")]:
            body.pos *= SCALE
            if body.explicitinertial:
                body.ipos *= SCALE
            for shape in [*body.geoms, *body.sites]:
                shape.pos *= SCALE
                shape.size *= SCALE
            mesh_names |= {geom.meshname for geom in body.geoms if geom.meshname}
            for joint in body.joints:
                if joint.type == mujoco.mjtJoint.mjJNT_SLIDE:
                    joint.range *= SCALE
                elif joint.type == mujoco.mjtJoint.mjJNT_HINGE:
                    # Preserves the force required at the handle, whose lever arm is scaled.
                    joint.frictionloss *= SCALE
                    joint.damping *= SCALE**2
    for name in mesh_names:
        spec.mesh(name).scale *= SCALE
    for knob_to_burner in spec.equalities:
        knob_to_burner.data[1] /= SCALE  # Radians of knob rotation per meter of burner travel.
