"""Wall modules: groups of furniture that each occupy `width` meters of wall, centered on x = 0.

All have the signature `layout.WallModule`.
"""

import numpy as np

from simulation.rooms import clutter, materials
from simulation.rooms.builder import RoomBuilder
from simulation.rooms.cabinets import add_cabinet, sample_cabinet_style
from simulation.rooms.electrical import ElectricalStyle, add_outlet, add_power_strip, add_switch
from simulation.rooms.handles import add_door_handle
from simulation.rooms.lamps import add_floor_lamp, add_table_lamp
from simulation.rooms.oven import add_oven


def add_kitchen_run(room: RoomBuilder, width: float, electrical_style: ElectricalStyle) -> None:
    """Add base cabinets with a countertop, wall cabinets or shelves, and usually a stove."""
    style = sample_cabinet_style(room)
    upper_style = style if room.sample_bernoulli(0.8) else sample_cabinet_style(room)
    countertop_material = room.sample_choice(
        materials.create_stone, materials.create_stone, materials.create_wood
    )(room)
    upper_z_range = (room.sample_uniform(1.36, 1.5), room.sample_uniform(1.9, 2.2))
    unit_widths = room.rng.uniform(0.7, 1.3, max(2, round(width / 0.6)))
    unit_widths *= width / unit_widths.sum()
    oven_index = np.abs(unit_widths - 0.6).argmin() if room.sample_bernoulli(0.8) else None
    if room.sample_bernoulli(0.6):
        with room.enter_frame((0, 0.0004, 1.2), pitch=-90):
            room.add_plane(
                (0, 0, 0), width, 0.62, materials.create_tiles(room, room.sample_uniform(0.1, 0.25))
            )
    for index, (unit_width, unit_end_x) in enumerate(
        zip(unit_widths, unit_widths.cumsum(), strict=True)
    ):
        with room.enter_frame((unit_end_x - unit_width / 2 - width / 2, 0, 0)):
            if index == oven_index:
                add_oven(room, unit_width, 0.58, 0.9)
                add_cabinet(room, upper_style, unit_width, 0.32, (1.62, upper_z_range[1]), "doors")
                continue
            room.add_box((0, 0.25, 0.05), (unit_width, 0.5, 0.1), style.carcass_material)
            add_cabinet(
                room,
                style,
                unit_width,
                0.56,
                (0.1, 0.87),
                room.sample_choice("doors", "drawers", "mixed"),
            )
            room.add_box((0, 0.3, 0.887), (unit_width, 0.6, 0.034), countertop_material)
            clutter.add_clutter_row(room, (-unit_width / 2, unit_width / 2), 0.2, 0.904)
            if room.sample_bernoulli(0.7):
                add_fixture = room.sample_choice(add_outlet, add_outlet, add_switch)
                add_fixture(
                    room,
                    electrical_style,
                    room.sample_uniform(-0.1, 0.1),
                    room.sample_uniform(1.1, 1.22),
                )
            if room.sample_bernoulli(0.8):
                add_cabinet(room, upper_style, unit_width, 0.32, upper_z_range, "doors")
            else:
                clutter.add_shelves(room, unit_width, [1.5, 1.82])


def add_dresser(room: RoomBuilder, width: float, electrical_style: ElectricalStyle) -> None:
    """Add a chest of drawers with objects on top."""
    style = sample_cabinet_style(room)
    depth = room.sample_uniform(0.38, 0.5)
    height = room.sample_uniform(0.55, 1.1)
    column_count = 2 if width > 0.85 and room.sample_bernoulli(0.6) else 1
    for column in range(column_count):
        with room.enter_frame(((column + 0.5) * width / column_count - width / 2, 0, 0)):
            panel_layout = room.sample_choice("drawers", "drawers", "drawers", "mixed")
            add_cabinet(room, style, width / column_count, depth, (0.07, height), panel_layout)
    room.add_box(
        (0, depth / 2 - 0.02, 0.035), (width - 0.04, depth - 0.04, 0.07), style.carcass_material
    )
    room.add_box(
        (0, depth / 2 + 0.012, height + 0.01),
        (width + 0.02, depth + 0.024, 0.02),
        style.carcass_material,
    )
    _add_surface_objects(room, width, height + 0.02, electrical_style)


def add_wardrobe(room: RoomBuilder, width: float, _: ElectricalStyle) -> None:
    """Add a tall cabinet with doors, sometimes above drawers."""
    style = sample_cabinet_style(room)
    split_z = room.sample_choice(0.02, room.sample_uniform(0.3, 0.6))
    if split_z > 0.1:
        add_cabinet(room, style, width, 0.55, (0.02, split_z), "drawers")
    add_cabinet(room, style, width, 0.55, (split_z, room.sample_uniform(1.8, 2.15)), "doors")


def add_doorway(room: RoomBuilder, width: float, electrical_style: ElectricalStyle) -> None:
    """Add a closed door with its frame and handle, and a light switch on the handle side."""
    door_material = room.sample_choice(
        materials.create_white_finish, materials.create_wood, materials.create_furniture_finish
    )(room)
    trim_material = room.sample_choice(door_material, materials.create_white_finish(room))
    door_width = width - 0.42
    height = 2.02
    hinge_side = room.sample_choice(-1, 1)
    add_switch(
        room, electrical_style, -hinge_side * (width / 2 - 0.12), room.sample_uniform(1.0, 1.3)
    )
    with room.enter_frame((hinge_side * 0.14, 0, 0)):
        room.add_box(
            (0, 0.008, height / 2),
            (door_width + 0.014, 0.016, height + 0.014),
            materials.create_black_finish(room),
        )
        room.add_box((0, 0.018, height + 0.04), (door_width + 0.14, 0.036, 0.07), trim_material)
        for side in (-1, 1):
            room.add_box(
                (side * (door_width / 2 + 0.038), 0.018, height / 2),
                (0.066, 0.036, height + 0.01),
                trim_material,
            )
        hinge = (hinge_side * door_width / 2, 0.02, height / 2)
        with room.define_part(
            "door", motion="hinge", axis=(0, 0, -hinge_side), origin=hinge
        ) as door:
            room.add_box(
                (0, 0.01, height / 2 + 0.004), (door_width, 0.02, height - 0.008), door_material
            )
            row_count, column_count = room.sample_choice(0, 0, 2, 3), room.sample_choice(1, 2)
            for row, column in np.ndindex(row_count, column_count):
                panel_width, panel_height = (door_width - 0.14) / column_count, 1.86 / row_count
                center = (
                    (column + 0.5 - column_count / 2) * panel_width,
                    0.02,
                    0.1 + (row + 0.5) * panel_height,
                )
                room.add_box(center, (panel_width - 0.1, 0.018, panel_height - 0.13), door_material)
        with room.enter_frame(
            (-hinge_side * (door_width / 2 - 0.06), 0.02, room.sample_uniform(0.95, 1.08))
        ):
            add_door_handle(room, door, hinge_side)


def add_radiator(room: RoomBuilder, width: float, _: ElectricalStyle) -> None:
    """Add a column or panel radiator, sometimes below a window."""
    material = (
        materials.create_white_finish(room)
        if room.sample_bernoulli(0.85)
        else materials.create_metal(room)
    )
    length = width - 0.16
    bottom = room.sample_uniform(0.12, 0.2)
    top = room.sample_uniform(0.6, 0.85)
    z = (bottom + top) / 2
    height = top - bottom
    is_column_radiator = room.sample_bernoulli(0.5)
    with room.define_part("radiator"):
        if is_column_radiator:
            for x in np.arange(-length / 2, length / 2, room.sample_uniform(0.045, 0.06)):
                for y in (0.06, 0.11):
                    room.add_cylinder((x, y, bottom), (x, y, top), 0.015, material, rounded=True)
        else:
            room.add_box((0, 0.07, z), (length, 0.07, height), material)
            for x in np.arange(0.025 - length / 2, length / 2 - 0.02, 0.035):
                room.add_cylinder(
                    (x, 0.103, bottom + 0.04), (x, 0.103, top - 0.04), 0.01, material, rounded=True
                )
        for pipe_z in (bottom + 0.03, top - 0.03):
            room.add_cylinder(
                (-length / 2, 0.085, pipe_z), (length / 2 + 0.05, 0.085, pipe_z), 0.016, material
            )
    room.add_cylinder(
        (length / 2 + 0.035, 0.085, 0), (length / 2 + 0.035, 0.085, top - 0.03), 0.008, material
    )
    if room.sample_bernoulli(0.6):  # a window
        frame_material = materials.create_white_finish(room)
        room.add_box((0, 0.015, 1.55), (length, 0.03, 1.1), frame_material)
        room.add_box((0, 0.06, 0.99), (width, 0.12, 0.025), frame_material)
        sky_material = materials.create_solid_color(
            room, (0.75, 0.85, 0.95), emission=room.sample_uniform(0.2, 0.7)
        )
        for side in (-1, 1):
            room.add_box(
                (side * (length / 4 - 0.01), 0.016, 1.55),
                (length / 2 - 0.08, 0.03, 0.98),
                sky_material,
            )


def add_side_table(room: RoomBuilder, width: float, electrical_style: ElectricalStyle) -> None:
    """Add a table with objects on top and an outlet below."""
    height = room.sample_uniform(0.5, 0.76)
    with room.enter_frame((0, 0.26, 0)):
        clutter.add_table(room, width, 0.48, height, materials.create_furniture_finish(room))
    add_outlet(room, electrical_style, room.sample_uniform(-0.1, 0.1), 0.3)
    _add_surface_objects(room, width, height, electrical_style)


def add_lamp_corner(room: RoomBuilder, width: float, electrical_style: ElectricalStyle) -> None:
    """Add a floor lamp and an outlet."""
    with room.enter_frame((0, 0.3, 0)):
        add_floor_lamp(room)
    add_outlet(
        room,
        electrical_style,
        room.sample_choice(-1, 1) * (width / 2 - 0.1),
        room.sample_uniform(0.25, 0.45),
    )


def add_shelves_and_chair(room: RoomBuilder, width: float, _: ElectricalStyle) -> None:
    """Add one to three wall shelves above a chair."""
    clutter.add_shelves(room, width, [1.2, 1.52, 1.84][: room.sample_choice(1, 2, 3)])
    with room.enter_frame((0, 0.33, 0), yaw=room.sample_uniform(-30, 30)):
        clutter.add_chair(room)


def add_bare_wall(room: RoomBuilder, width: float, electrical_style: ElectricalStyle) -> None:
    """Add a light switch and, at random, an outlet, a power strip and wall art."""
    add_switch(
        room, electrical_style, room.sample_uniform(-0.05, 0.05), room.sample_uniform(1.0, 1.3)
    )
    if room.sample_bernoulli(0.7):
        add_outlet(room, electrical_style, 0, room.sample_uniform(0.25, 0.45))
    if room.sample_bernoulli(0.5):
        add_power_strip(room, electrical_style, 0, room.sample_uniform(0.12, 0.35), 0)
    if room.sample_bernoulli(0.5):
        clutter.add_wall_art(room, 0, 1.7, width)


def _add_surface_objects(
    room: RoomBuilder, width: float, z: float, electrical_style: ElectricalStyle
) -> None:
    with room.enter_frame((0.16 - width / 2, 0.22, z)):
        if room.sample_bernoulli(0.75):
            add_table_lamp(room)
    if width > 0.7 and room.sample_bernoulli(0.5):
        add_power_strip(room, electrical_style, width / 2 - 0.28, 0.3, z)
    else:
        clutter.add_clutter_row(room, (0.28 - width / 2, width / 2), 0.2, z)
    if room.sample_bernoulli(0.6):
        clutter.add_wall_art(room, 0, z + 0.8, width)
