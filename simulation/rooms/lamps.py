"""Table lamps, floor lamps and ceiling lights, built at the current frame's origin."""

from simulation.rooms import materials
from simulation.rooms.builder import RoomBuilder


def add_table_lamp(room: RoomBuilder) -> None:
    """Add a random table lamp, with a shade or a jointed arm."""
    base_material = room.sample_choice(
        materials.create_hardware_finish, materials.create_colored_finish
    )(room)
    stem_height = room.sample_uniform(0.17, 0.34)
    with room.define_part("lamp"):
        room.add_cylinder((0, 0, 0), (0, 0, 0.018), room.sample_uniform(0.05, 0.08), base_material)
        if room.sample_bernoulli(0.25):
            _add_jointed_arm(room, 0.0, stem_height, base_material)
            return
        room.add_cylinder((0, 0, 0), (0, 0, stem_height), 0.009, base_material)
        body_diameter = room.sample_uniform(0.08, 0.17)
        shape = room.sample_choice("stem", "vase", "vase", "taper")
        if shape == "vase":
            room.add_ellipsoid(
                (0, 0, 0.42 * stem_height),
                (body_diameter, body_diameter, 0.8 * stem_height),
                base_material,
            )
        elif shape == "taper":
            room.add_frustum(0, 0.85 * stem_height, (body_diameter / 2, 0.018), base_material)
        _add_shade(room, stem_height, room.sample_uniform(0.1, 0.17))


def add_floor_lamp(room: RoomBuilder) -> None:
    """Add a random floor lamp: a pole, a tripod, an uplighter or a reading lamp."""
    stem_material = materials.create_hardware_finish(room)
    stem_height = room.sample_uniform(1.15, 1.5)
    shape = room.sample_choice("pole", "pole", "tripod", "uplighter", "reading")
    with room.define_part("lamp"):
        if shape == "tripod":
            for x, y in ((0.22, 0.0), (-0.11, 0.19), (-0.11, -0.19)):
                room.add_cylinder((x, y, 0), (0, 0, stem_height), 0.012, stem_material)
        else:
            room.add_cylinder(
                (0, 0, 0), (0, 0, 0.025), room.sample_uniform(0.11, 0.16), stem_material
            )
            room.add_cylinder(
                (0, 0, 0), (0, 0, stem_height), room.sample_uniform(0.008, 0.015), stem_material
            )
        if shape == "uplighter":
            room.add_frustum(stem_height, 0.1, (0.03, 0.16), _create_diffuser_material(room))
        elif shape == "reading":
            _add_jointed_arm(room, stem_height, 0.12, stem_material)
        else:
            _add_shade(room, stem_height, room.sample_uniform(0.15, 0.23))


def add_ceiling_light(room: RoomBuilder, is_pendant: bool) -> None:
    """Add a pendant or a flush-mounted light. The current frame's origin must be on the ceiling."""
    trim_material = materials.create_hardware_finish(room)
    radius = room.sample_uniform(0.11, 0.22)
    with room.define_part("ceiling light"):
        if is_pendant:
            cord_length = room.sample_uniform(0.25, 0.5)
            room.add_cylinder((0, 0, 0), (0, 0, -0.025), 0.05, trim_material)
            room.add_cylinder((0, 0, 0), (0, 0, -cord_length), 0.004, trim_material)
            shape = room.sample_choice("globe", "fabric", "metal")
            if shape == "globe":
                room.add_ellipsoid(
                    (0, 0, -cord_length - 0.6 * radius),
                    (1.4 * radius,) * 3,
                    _create_diffuser_material(room),
                )
            elif shape == "fabric":
                _add_shade(room, -cord_length - radius, radius)
            else:
                room.add_frustum(-cord_length - 0.15, 0.15, (radius, 0.03), trim_material)
                room.add_ellipsoid(
                    (0, 0, -cord_length - 0.15), (0.07, 0.07, 0.08), _create_diffuser_material(room)
                )
        elif room.sample_bernoulli(0.7):
            room.add_cylinder((0, 0, 0), (0, 0, -0.025), radius + 0.012, trim_material)
            room.add_ellipsoid(
                (0, 0, -0.025),
                (2 * radius, 2 * radius, 0.9 * radius),
                _create_diffuser_material(room),
            )
        else:
            room.add_box(
                (0, 0, -0.025),
                (room.sample_uniform(0.4, 1.1), radius, 0.05),
                _create_diffuser_material(room),
            )


def _create_diffuser_material(room: RoomBuilder) -> str:
    return materials.create_white_finish(
        room, emission=room.sample_choice(0.1, room.sample_uniform(0.4, 0.9))
    )


def _add_shade(room: RoomBuilder, z: float, radius: float) -> None:
    shade_material = (
        _create_diffuser_material(room)
        if room.sample_bernoulli(0.7)
        else materials.create_furniture_finish(room)
    )
    top_radius = radius * room.sample_choice(1.0, room.sample_uniform(0.45, 0.9))
    room.add_frustum(
        z, radius * room.sample_uniform(1.05, 1.5), (radius, top_radius), shade_material
    )


def _add_jointed_arm(room: RoomBuilder, z: float, elbow_height: float, material: str) -> None:
    side = room.sample_choice(-1, 1)
    elbow, head = (-0.06 * side, 0, z + elbow_height), (0.1 * side, 0, z + elbow_height + 0.13)
    room.add_cylinder((0, 0, z), elbow, 0.007, material, rounded=True)
    room.add_cylinder(elbow, head, 0.007, material, rounded=True)
    with room.enter_frame(head, roll=-30 * side):
        room.add_frustum(-0.1, 0.12, (0.075, 0.025), material)
        room.add_ellipsoid((0, 0, -0.095), (0.05, 0.05, 0.05), _create_diffuser_material(room))
