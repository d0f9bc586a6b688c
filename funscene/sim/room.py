"""The room around the demo kitchen: floor, walls, ceiling, tables and daylight."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

# In meters. The left and back walls touch the scaled counters.
LEFT_WALL_X, RIGHT_WALL_X = -0.785, 2.5
FRONT_WALL_Y, BACK_WALL_Y = -2.5, 0.745
CEILING_Z = 2.4
SIDE_TABLE_TOP = (1.05, 0.48, 0.6)
DINING_TABLE_TOP = (1.85, 0.1, 0.74)

BOX, CYLINDER = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER


def add_solid(
    body: mujoco.MjsBody,
    shape: mujoco.mjtGeom,
    pos: Sequence[float],
    size: Sequence[float],
    material: str,
    **attributes: Any,
) -> None:
    """Add a visible geom to `body`, with `pos` and the half extents `size` in meters.

    Like the published kitchen's geoms, it collides only with the arm and the kettle.
    """
    body.add_geom(
        type=shape,
        pos=pos,
        size=[*size, 0, 0][:3],
        material=material,
        contype=0,
        conaffinity=1,
        **attributes,
    )


def add_room(spec: mujoco.MjSpec) -> None:
    """Add the floor, walls, ceiling, two tables and ambient lighting to `spec`."""
    _add_materials(spec)
    _add_room_surfaces(spec.worldbody.add_body(name="room"))
    _add_table(spec.worldbody.add_body(name="side_table"), SIDE_TABLE_TOP, half_width=0.21)
    _add_table(spec.worldbody.add_body(name="dining_table"), DINING_TABLE_TOP, half_width=0.36)
    _add_daylight(spec)


def _add_materials(spec: mujoco.MjSpec) -> None:
    def add_material(name: str, rgb: Sequence[float], texture: str = "", **attributes: Any) -> None:
        material = spec.add_material(name=name, rgba=[*rgb, 1], specular=0.05, **attributes)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = texture

    plaster = spec.add_texture(
        name="plaster", type=mujoco.mjtTexture.mjTEXTURE_CUBE, width=512, height=512, nchannel=3
    )
    noise = np.random.default_rng(0).integers(243, 256, (512, 512, 1), dtype=np.uint8)
    plaster.data = noise.repeat(3, axis=2).tobytes()
    add_material("wall_paint", (0.80, 0.77, 0.69), "plaster")
    add_material("white_paint", (0.9, 0.9, 0.88))
    add_material("floor_tile", (0.92, 0.84, 0.74), "texplane", texrepeat=(1, 1), texuniform=True)
    add_material("table_wood", (0.8, 0.8, 0.8), "T_hinge_wood")


def _add_room_surfaces(room: mujoco.MjsBody) -> None:
    x, half_x = (LEFT_WALL_X + RIGHT_WALL_X) / 2, (RIGHT_WALL_X - LEFT_WALL_X) / 2
    y, half_y = (FRONT_WALL_Y + BACK_WALL_Y) / 2, (BACK_WALL_Y - FRONT_WALL_Y) / 2
    add_solid(room, mujoco.mjtGeom.mjGEOM_PLANE, (x, y, 0), (half_x, half_y, 0.1), "floor_tile")
    add_solid(room, BOX, (x, y, CEILING_Z + 0.05), (half_x, half_y, 0.05), "white_paint")
    # The baseboard is modeled as a low wall that protrudes by 12 mm.
    for material, half_z, half_thickness in (
        ("wall_paint", CEILING_Z / 2, 0.05),
        ("white_paint", 0.05, 0.062),
    ):
        for wall_x in (LEFT_WALL_X - 0.05, RIGHT_WALL_X + 0.05):
            add_solid(room, BOX, (wall_x, y, half_z), (half_thickness, half_y, half_z), material)
        for wall_y in (FRONT_WALL_Y - 0.05, BACK_WALL_Y + 0.05):
            add_solid(room, BOX, (x, wall_y, half_z), (half_x, half_thickness, half_z), material)


def _add_table(table: mujoco.MjsBody, top: Sequence[float], half_width: float) -> None:
    table.pos = (top[0], top[1], 0)
    add_solid(table, BOX, (0, 0, top[2] - 0.015), (half_width, half_width, 0.015), "table_wood")
    leg_half_height = top[2] / 2 - 0.015
    leg_offset = half_width - 0.04
    for x in (-leg_offset, leg_offset):
        for y in (-leg_offset, leg_offset):
            add_solid(
                table, BOX, (x, y, leg_half_height), (0.018, 0.018, leg_half_height), "table_wood"
            )


def _add_daylight(spec: mujoco.MjSpec) -> None:
    """Add uniform lighting, dim enough that white surfaces do not saturate until a lamp is on."""
    headlight = spec.visual.headlight
    headlight.ambient = (0.52,) * 3
    headlight.diffuse = (0.06,) * 3
    headlight.specular = (0,) * 3
    spec.visual.quality.shadowsize = 2048
    spec.visual.quality.numquads = 8  # Lighting is per vertex, so walls must be subdivided.
    spec.visual.map.shadowscale = 0.7
    for position, direction, intensity, casts_shadow in (
        ((0.5, -2.2, 2.25), (-0.3, 1.0, -0.5), 0.1, True),
        ((2.2, -1.0, 1.8), (-1.0, 0.2, -0.3), 0.24, False),
        ((0.3, -0.7, 2.3), (0.0, 0.35, -1.0), 0.24, False),
    ):
        spec.worldbody.add_light(
            pos=position,
            dir=direction,
            diffuse=(intensity,) * 3,
            specular=(0.15,) * 3,
            cutoff=85,
            exponent=1,
            castshadow=casts_shadow,
        )
