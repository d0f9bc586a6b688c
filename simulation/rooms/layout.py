"""Generate a random room: its floor, walls, ceiling, lighting and furniture."""

from collections.abc import Callable

import numpy as np

from funscene.sim.camera import add_camera
from simulation.rooms import materials, wall_modules
from simulation.rooms.builder import RoomBuilder
from simulation.rooms.electrical import ElectricalStyle, sample_electrical_style
from simulation.rooms.lamps import add_ceiling_light

type WallModule = Callable[[RoomBuilder, float, ElectricalStyle], None]

MAX_FURNITURE_DEPTH_M = 0.65  # no wall module extends further from its wall
WIDTH_RANGES_M: dict[WallModule, tuple[float, float]] = {
    wall_modules.add_kitchen_run: (1.5, 2.6),
    wall_modules.add_dresser: (0.5, 1.3),
    wall_modules.add_wardrobe: (0.5, 1.1),
    wall_modules.add_doorway: (1.15, 1.3),
    wall_modules.add_radiator: (0.7, 1.3),
    wall_modules.add_side_table: (0.45, 1.1),
    wall_modules.add_lamp_corner: (0.5, 0.7),
    wall_modules.add_shelves_and_chair: (0.6, 0.9),
    wall_modules.add_bare_wall: (0.35, 0.6),
}


def generate_room(rng: np.random.Generator, for_capture: bool = False) -> RoomBuilder:
    """Return an uncompiled room that is sampled from `rng`.

    With `for_capture`, the room is smaller and only the walls at y = 0 and at the maximum x are
    furnished, so that about 40 frames can cover it.
    """
    floor_size = rng.uniform(3.3, 3.7, 2) if for_capture else rng.uniform(3.4, 4.8, 2)
    room = RoomBuilder(rng, (*floor_size, rng.uniform(2.4, 2.7)))
    width, depth, height = room.size
    electrical_style = sample_electrical_style(room)
    wall_material = materials.create_paint(room)
    baseboard_material = materials.create_white_finish(room)
    room.add_plane((width / 2, depth / 2, 0), width, depth, materials.create_flooring(room))
    room.add_box(
        (width / 2, depth / 2, height + 0.05),
        (width, depth, 0.1),
        materials.create_white_finish(room, 0.2),
    )
    # The first modules of each wall, so that every room contains all the main categories.
    required_modules: list[list[WallModule]] = [
        [wall_modules.add_kitchen_run],
        [wall_modules.add_dresser, wall_modules.add_doorway],
        [wall_modules.add_radiator],
        [wall_modules.add_side_table],
    ]
    for index, corner in enumerate([(0, 0), (width, 0), (width, depth), (0, depth)]):
        length = room.size[index % 2]
        with room.enter_frame((*corner, 0), yaw=90 * index):
            material = wall_material if room.sample_bernoulli(0.8) else materials.create_paint(room)
            room.add_box((length / 2, -0.05, height / 2), (length, 0.1, height), material)
            room.add_box((length / 2, 0.006, 0.04), (length, 0.012, 0.08), baseboard_material)
            if index < 2 or not for_capture:
                _furnish_wall(room, length, required_modules[index], electrical_style)
    with room.enter_frame(
        (width - room.sample_uniform(0.8, 1.0), room.sample_uniform(0.8, 1.0), height)
    ):
        add_ceiling_light(room, is_pendant=for_capture or room.sample_bernoulli(0.6))
    if not for_capture:
        with room.enter_frame(
            (room.sample_uniform(1.0, width / 2), room.sample_uniform(depth / 2, depth - 1), height)
        ):
            add_ceiling_light(room, is_pendant=room.sample_bernoulli(0.3))
    _add_lighting(room)
    add_camera(room.spec)
    return room


def _furnish_wall(
    room: RoomBuilder,
    length: float,
    required_modules: list[WallModule],
    electrical_style: ElectricalStyle,
) -> None:
    # Leave the corner clear for the last module of the previous wall.
    x = MAX_FURNITURE_DEPTH_M + 0.05
    max_x = length - 0.06
    pending_modules = list(required_modules)
    while candidate_modules := [
        module for module, width_range in WIDTH_RANGES_M.items() if width_range[0] < max_x - x
    ]:
        module = (
            pending_modules.pop(0) if pending_modules else room.sample_choice(*candidate_modules)
        )
        min_width, max_width = WIDTH_RANGES_M[module]
        reserved_width = sum(
            WIDTH_RANGES_M[pending_module][0] + 0.15 for pending_module in pending_modules
        )
        width = room.sample_uniform(min_width, min(max_width, max_x - x - reserved_width))
        with room.enter_frame((x + width / 2, 0, 0)):
            module(room, width, electrical_style)
        x += width + room.sample_uniform(0.04, 0.15)


def _add_lighting(room: RoomBuilder) -> None:
    warmth = room.sample_uniform(-0.07, 0.16)
    light_color = room.sample_uniform(0.9, 1.25) * np.array([1, 1 - 0.4 * warmth, 1 - warmth])
    ambient = room.sample_uniform(0.38, 0.6)
    visual = room.spec.visual
    visual.headlight.ambient = ambient * light_color
    visual.headlight.diffuse = room.sample_uniform(0.03, 0.2) * light_color
    visual.headlight.specular = (0.1,) * 3
    visual.quality.shadowsize = 2048
    visual.map.shadowscale = 0.8
    # A coarse tessellation suffices, because the curved parts are small.
    visual.quality.numslices = 16
    visual.quality.numstacks = 8
    for index, yaw in enumerate(room.sample_uniform(-2, 0) + np.array([0, 2.1, 4.2])):
        heading = np.array([np.cos(yaw), np.sin(yaw)])
        room.spec.worldbody.add_light(
            pos=(*(room.size[:2] / 2 - 0.9 * heading), room.sample_uniform(1.6, 2.3)),
            dir=(*heading, -0.6),
            diffuse=(0.9 - ambient) * room.sample_uniform(0.35, 0.8) * light_color,
            specular=(0.35,) * 3,
            cutoff=85,
            exponent=1,
            castshadow=index == 0,
        )
