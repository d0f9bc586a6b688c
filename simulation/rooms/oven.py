"""A freestanding stove with burners, knobs and an oven door."""

import numpy as np

from simulation.rooms import materials
from simulation.rooms.builder import LabeledPart, RoomBuilder
from simulation.rooms.handles import HandleStyle, add_handle


def add_oven(room: RoomBuilder, width: float, depth: float, height: float) -> None:
    """Add a stove against the wall, centered on x = 0. Sizes are in meters."""
    steel_material = materials.create_solid_color(
        room, (room.sample_uniform(0.45, 0.75),) * 3, specular=0.8
    )
    dark_material = materials.create_black_finish(room)
    housing_material = room.sample_choice(
        steel_material,
        steel_material,
        materials.create_white_finish(room),
        materials.create_black_finish(room),
    )
    with room.define_part("stove") as stove:
        room.add_box((0, depth / 2, height / 2), (width - 0.006, depth, height), housing_material)
        room.add_box(
            (0, depth / 2, height),
            (width - 0.03, depth - 0.03, 0.01),
            room.sample_choice(housing_material, dark_material),
        )
        for x in (-width / 4, width / 4):
            for y in (0.3 * depth, 0.72 * depth):
                radius = room.sample_uniform(0.06, 0.1)
                room.add_cylinder(
                    (x, y, height), (x, y, height + 0.009), radius + 0.01, steel_material
                )
                room.add_cylinder((x, y, height), (x, y, height + 0.016), radius, dark_material)
    bottom = room.sample_uniform(0.1, 0.24)
    top = height - 0.15
    z = (bottom + top) / 2
    with room.enter_frame((0, depth, 0)):
        room.add_box((0, 0, z), (width - 0.01, 0.03, top - bottom + 0.012), dark_material)
        with room.define_part(
            "oven door", motion="hinge", axis=(-1, 0, 0), origin=(0, 0, bottom)
        ) as door:
            room.add_box((0, 0.012, z), (width - 0.02, 0.024, top - bottom), housing_material)
            window_fraction = room.sample_uniform(0.55, 0.9)
            room.add_box(
                (0, 0.024, z - 0.03),
                (window_fraction * width, 0.003, window_fraction * (top - bottom - 0.1)),
                dark_material,
            )
        with room.enter_frame((0, 0.024, top - 0.045)):
            handle_material = room.sample_choice(steel_material, dark_material, housing_material)
            style = HandleStyle(
                room.sample_choice("bar", "square"), handle_material, 0.8 * width, 0.01, 0.042
            )
            add_handle(room, style, door, width)
        with room.enter_frame((0, 0, height - 0.07)):
            _add_knobs(
                room,
                stove,
                width,
                room.sample_choice(
                    steel_material, dark_material, materials.create_hardware_finish(room)
                ),
            )


def _add_knobs(room: RoomBuilder, stove: LabeledPart, width: float, material: str) -> None:
    radius = room.sample_uniform(0.016, 0.025)
    has_ridge = room.sample_bernoulli(0.6)
    marking_material = room.sample_choice(
        materials.create_white_finish, materials.create_black_finish, materials.create_metal
    )(room)
    has_skirt = room.sample_bernoulli(0.5)
    knob_count = room.sample_choice(4, 5, 6, 7)
    knob_positions = np.linspace(-0.39, 0.39, knob_count) * width
    if knob_count % 2 and room.sample_bernoulli(0.6):
        knob_positions = np.delete(knob_positions, knob_count // 2)
        # A clock replaces the middle knob.
        room.add_box((0, 0.001, 0), (0.09, 0.003, 0.035), materials.create_black_finish(room))
    for x in knob_positions:
        rotation_degrees = room.sample_choice(0, 0, room.sample_uniform(-90, 90))
        with (
            room.enter_frame((x, 0, 0), roll=rotation_degrees),
            room.define_part("knob", operates=stove),
        ):
            room.add_disc(0, 0, radius, 0.014 if has_ridge else 0.028, material)
            if has_ridge:
                room.add_box((0, 0.02, 0), (0.009, 0.016, 1.9 * radius), material)
            if has_skirt:
                room.add_disc(0, 0, 1.25 * radius, 0.003, marking_material)
            room.add_box((0, 0.028, 0.6 * radius), (0.0025, 0.002, 0.6 * radius), marking_material)
