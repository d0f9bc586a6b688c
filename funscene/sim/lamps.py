"""The demo kitchen's three lamps, its three rocker switches, and the wiring between them."""

from collections.abc import Sequence

import mujoco
import numpy as np

from funscene.sim.room import (
    BOX,
    CEILING_Z,
    CYLINDER,
    DINING_TABLE_TOP,
    LEFT_WALL_X,
    SIDE_TABLE_TOP,
    add_solid,
)

LAMPS = ("floor_lamp", "table_lamp", "pendant")
# On the left wall above the counter, clear of the microwave door's swing, 18 cm apart.
SWITCH_POSITIONS = tuple((LEFT_WALL_X, y, 1.17) for y in (-0.42, -0.24, -0.06))
ROCKER_TRAVEL_RAD = 0.24  # From off (0) to on. Pressing the upper half turns it on.

_SPHERE, _ELLIPSOID = mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_ELLIPSOID
_SHADE_EMISSION = 0.55
_LIGHT_COLOR = (0.35, 0.3, 0.2)


def add_lamps(spec: mujoco.MjSpec) -> None:
    """Add a body, a shade material and an inactive light to `spec` for each of `LAMPS`."""
    spec.add_material(name="lamp_metal", rgba=(0.13, 0.12, 0.11, 1), specular=0.6)
    spec.add_material(name="lamp_glaze", rgba=(0.2, 0.42, 0.46, 1), specular=0.9, shininess=0.7)

    lamp = spec.worldbody.add_body(name="floor_lamp", pos=(-0.54, -1.1, 0))
    add_solid(lamp, CYLINDER, (0, 0, 0.012), (0.14, 0.012), "lamp_metal")
    add_solid(lamp, CYLINDER, (0, 0, 0.69), (0.011, 0.69), "lamp_metal")
    _add_shade(spec, lamp, [(0.19, 1.3), (0.125, 1.56)], (0.95, 0.9, 0.8))

    lamp = spec.worldbody.add_body(name="table_lamp", pos=SIDE_TABLE_TOP)
    add_solid(lamp, CYLINDER, (0, 0, 0.008), (0.055, 0.008), "lamp_metal")
    add_solid(lamp, _ELLIPSOID, (0, 0, 0.115), (0.078, 0.078, 0.11), "lamp_glaze")
    add_solid(lamp, CYLINDER, (0, 0, 0.27), (0.009, 0.06), "lamp_metal")
    _add_shade(spec, lamp, [(0.16, 0.28), (0.09, 0.49)], (0.96, 0.92, 0.86))

    lamp = spec.worldbody.add_body(name="pendant", pos=(*DINING_TABLE_TOP[:2], CEILING_Z))
    add_solid(lamp, CYLINDER, (0, 0, -0.012), (0.055, 0.012), "lamp_metal")
    add_solid(lamp, CYLINDER, (0, 0, -0.28), (0.004, 0.28), "lamp_metal")
    add_solid(lamp, CYLINDER, (0, 0, -0.555), (0.026, 0.035), "lamp_metal")
    dome_profile = [
        (0.19 * np.cos(angle), -0.76 + 0.18 * np.sin(angle)) for angle in np.linspace(0, 1.45, 9)
    ]
    _add_shade(spec, lamp, dome_profile, (0.92, 0.66, 0.32))


def add_switches(spec: mujoco.MjSpec, wiring: Sequence[str]) -> None:
    """Add the rockers `switch_{i}` to `spec`, each storing its lamp `wiring[i]` as a text field."""
    spec.add_material(name="switch_plastic", rgba=(0.97, 0.97, 0.95, 1), specular=0.1)
    spec.add_material(name="switch_gap", rgba=(0.42, 0.42, 0.4, 1))
    for index, (position, lamp) in enumerate(zip(SWITCH_POSITIONS, wiring, strict=True)):
        name = f"switch_{index}"
        spec.add_text(name=name, data=lamp)
        plate = spec.worldbody.add_body(name=f"{name}_plate", pos=position)
        add_solid(plate, BOX, (0.002, 0, 0), (0.002, 0.04, 0.06), "switch_plastic")
        add_solid(plate, BOX, (0.003, 0, 0), (0.003, 0.037, 0.057), "switch_plastic")
        add_solid(plate, BOX, (0.004, 0, 0), (0.0025, 0.0188, 0.0358), "switch_gap")
        for z in (-0.048, 0.048):
            add_solid(plate, _ELLIPSOID, (0.006, 0, z), (0.001, 0.0028, 0.0028), "switch_gap")
        rocker = plate.add_body(name=name, pos=(0.008, 0, 0), euler=(0, ROCKER_TRAVEL_RAD / 2, 0))
        rocker.explicitinertial = True
        rocker.mass = 0.02
        rocker.inertia = (1e-5,) * 3
        rocker.ipos = (0, 0, 0)
        # Joint friction holds the rocker in position, up to about 1 N applied near its end.
        rocker.add_joint(
            name=name,
            axis=(0, -1, 0),
            range=(0, ROCKER_TRAVEL_RAD),
            frictionloss=0.03,
            damping=0.02,
            armature=0.001,
        )
        add_solid(rocker, BOX, (0, 0, 0), (0.005, 0.017, 0.034), "switch_plastic")


def read_wiring(model: mujoco.MjModel) -> list[str]:
    """Return the name of the lamp that each switch of `model` operates."""
    wiring = []
    for index in range(len(SWITCH_POSITIONS)):
        text_id = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TEXT, f"switch_{index}")
        characters = model.text_data[model.text_adr[text_id] :][: model.text_size[text_id]]
        wiring.append(bytes(characters).rstrip(b"\0").decode())
    return wiring


def update_lamps(model: mujoco.MjModel, data: mujoco.MjData) -> dict[str, bool]:
    """Turn on each lamp whose rocker is past half its travel, and return `is_on` by lamp name."""
    is_on = {}
    for index, lamp in enumerate(read_wiring(model)):
        is_on[lamp] = bool(data.joint(f"switch_{index}").qpos[0] > ROCKER_TRAVEL_RAD / 2)
        model.material(f"{lamp}_shade").emission = _SHADE_EMISSION if is_on[lamp] else 0
        model.light(lamp).active = is_on[lamp]
    return is_on


def _add_shade(
    spec: mujoco.MjSpec,
    lamp: mujoco.MjsBody,
    profile: Sequence[tuple[float, float]],
    rgb: Sequence[float],
) -> None:
    """Add a bulb, a light and a hollow shade to `lamp`.

    The shade is the surface of revolution of `profile`: (radius, height) pairs, bottom first.
    """
    name = f"{lamp.name}_shade"
    segment_count = 48
    inner_profile = [(radius - 0.003, z) for radius, z in reversed(profile)]
    angles = np.linspace(0, 2 * np.pi, segment_count, endpoint=False)
    vertices = [
        (radius * np.cos(angle), radius * np.sin(angle), z)
        for radius, z in [*profile, *inner_profile]
        for angle in angles
    ]
    faces = []
    for index in range(len(vertices)):  # Two triangles for the quad that starts at each vertex.
        next_in_ring = index - index % segment_count + (index + 1) % segment_count
        in_next_ring = (index + segment_count) % len(vertices)
        diagonal = (next_in_ring + segment_count) % len(vertices)
        faces += [index, next_in_ring, diagonal, index, diagonal, in_next_ring]
    spec.add_mesh(name=name, uservert=np.ravel(vertices), userface=faces)
    spec.add_material(name=name, rgba=[*rgb, 1], specular=0.05)
    add_solid(lamp, mujoco.mjtGeom.mjGEOM_MESH, (0, 0, 0), (), name, name=name, meshname=name)
    bulb_position = (0, 0, profile[0][1] + 0.07)
    add_solid(lamp, _SPHERE, bulb_position, (0.03,), name)
    lamp.add_light(
        name=lamp.name,
        pos=bulb_position,
        diffuse=_LIGHT_COLOR,
        specular=(0, 0, 0),
        attenuation=(1, 0, 2),
        cutoff=180,  # OpenGL's value for an omnidirectional light.
        exponent=0,
        castshadow=False,
        active=False,
    )
