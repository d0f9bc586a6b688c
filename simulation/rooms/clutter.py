"""Unlabeled distractor objects, some of which resemble a door, a handle or a switch plate."""

from simulation.rooms import materials
from simulation.rooms.builder import RoomBuilder


def add_wall_art(room: RoomBuilder, x: float, z: float, max_width: float) -> None:
    """Add framed artwork centered at (`x`, `z`) on the wall, at most `max_width` meters wide."""
    width, height = room.sample_uniform(0.12, max_width), room.sample_uniform(0.15, 0.55)
    room.add_box((x, 0.01, z), (width, 0.02, height), materials.create_furniture_finish(room))
    room.add_box(
        (x, 0.011, z), (width - 0.03, 0.02, height - 0.03), materials.create_white_finish(room)
    )
    room.add_box((x, 0.012, z), (0.72 * width, 0.02, 0.72 * height), materials.create_artwork(room))


def add_clutter_row(room: RoomBuilder, x_range: tuple[float, float], y: float, z: float) -> None:
    """Add random bottles, jars, boxes, books and plants along `x_range`, at height `z`."""
    x = x_range[0] + room.sample_uniform(0.06, 0.25)
    while x < x_range[1] - 0.08:
        material = room.sample_choice(
            materials.create_colored_finish,
            materials.create_hardware_finish,
            materials.create_white_finish,
        )(room)
        height, radius = room.sample_uniform(0.07, 0.2), room.sample_uniform(0.025, 0.05)
        item_type = room.sample_choice("bottle", "jar", "box", "books", "plant")
        with room.enter_frame((x, y, z), yaw=room.sample_uniform(-25, 25)):
            if item_type == "box":
                box_material = room.sample_choice(material, materials.create_artwork(room))
                room.add_box(
                    (0, 0, height / 2),
                    (room.sample_uniform(0.06, 0.18), 0.08, height),
                    box_material,
                )
            elif item_type == "books":
                for offset in (-0.03, 0.0, 0.03):
                    book_height = room.sample_uniform(0.16, 0.23)
                    room.add_box(
                        (offset, 0, book_height / 2),
                        (0.027, 0.13, book_height),
                        materials.create_colored_finish(room),
                    )
            elif item_type == "plant":
                room.add_frustum(0, 0.09, (0.035, 0.05), material)
                leaf_material = materials.create_solid_color(
                    room, (0.15, room.sample_uniform(0.3, 0.5), 0.13)
                )
                for _ in range(8):
                    with room.enter_frame(
                        (0, 0, 0.08),
                        roll=room.sample_uniform(-45, 45),
                        pitch=room.sample_uniform(-35, 35),
                    ):
                        room.add_ellipsoid((0, 0, 0.08), (0.035, 0.01, 0.17), leaf_material)
            else:
                room.add_cylinder((0, 0, 0), (0, 0, height), radius, material)
                if item_type == "bottle":
                    room.add_ellipsoid((0, 0, height), (2 * radius,) * 3, material)
                    room.add_cylinder((0, 0, height), (0, 0, height + 0.08), 0.012, material)
        x += room.sample_uniform(0.15, 0.5)


def add_shelves(room: RoomBuilder, width: float, heights: list[float]) -> None:
    """Add a wall shelf with clutter at each of `heights`, in meters, centered on x = 0."""
    material = materials.create_furniture_finish(room)
    for z in heights:
        room.add_box((0, 0.11, z), (width, 0.22, 0.022), material)
        add_clutter_row(room, (-width / 2, width / 2), 0.11, z + 0.011)


def add_table(room: RoomBuilder, width: float, depth: float, height: float, material: str) -> None:
    """Add a four-legged table centered on the current frame's origin. Sizes are in meters."""
    room.add_box((0, 0, height - 0.015), (width, depth, 0.03), material)
    leg_material = room.sample_choice(material, materials.create_metal(room))
    radius = room.sample_uniform(0.01, 0.022)
    for x in (0.03 - width / 2, width / 2 - 0.03):
        for y in (0.03 - depth / 2, depth / 2 - 0.03):
            room.add_cylinder((x, y, 0), (x, y, height - 0.02), radius, leg_material)


def add_chair(room: RoomBuilder) -> None:
    """Add a chair that faces +y, centered on the current frame's origin."""
    material = materials.create_furniture_finish(room)
    add_table(room, 0.42, 0.42, 0.45, material)
    for x in (-0.18, 0.18):
        room.add_cylinder((x, -0.18, 0.45), (x, -0.22, 0.9), 0.014, material)
    for z in (0.62, 0.74, 0.86):
        room.add_box((0, -0.205, z), (0.36, 0.018, 0.05), material)
