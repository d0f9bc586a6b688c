"""Wall switches, outlets and power strips, in North American, European and UK styles."""

from dataclasses import dataclass

import numpy as np

from simulation.rooms import materials
from simulation.rooms.builder import RoomBuilder

PLATE_FACE_Y = 0.007


@dataclass(frozen=True)
class ElectricalStyle:
    """The regional standard and the materials that all switches and outlets of a room share."""

    region: str  # "america", "europe" or "uk"
    plate_material: str
    insert_material: str
    seam_material: str
    hole_material: str


def sample_electrical_style(room: RoomBuilder) -> ElectricalStyle:
    """Return a random style, and add its materials to `room`."""
    plate_material = (
        materials.create_white_finish(room)
        if room.sample_bernoulli(0.8)
        else materials.create_hardware_finish(room)
    )
    insert_material = (
        plate_material if room.sample_bernoulli(0.6) else materials.create_white_finish(room)
    )
    seam_material = materials.create_solid_color(room, (room.sample_uniform(0.3, 0.65),) * 3)
    region = room.sample_choice("america", "america", "europe", "europe", "uk")
    return ElectricalStyle(
        region, plate_material, insert_material, seam_material, materials.create_black_finish(room)
    )


def add_switch(room: RoomBuilder, style: ElectricalStyle, x: float, z: float) -> None:
    """Add a light switch of one to three gangs, centered at (`x`, `z`) on the wall, in meters."""
    gang_count = room.sample_choice(1, 1, 1, 2, 2, 3)
    offsets = np.arange(gang_count) - (gang_count - 1) / 2
    with room.enter_frame((x, 0, z)), room.define_part("light switch"):
        if style.region == "america":
            _add_plate(room, style, 0.026 + 0.046 * gang_count, 0.116)
            is_toggle = room.sample_bernoulli(0.5)
            for offset_x in 0.046 * offsets:
                if is_toggle:
                    room.add_box(
                        (offset_x, PLATE_FACE_Y, 0), (0.011, 0.001, 0.025), style.seam_material
                    )
                    with room.enter_frame(
                        (offset_x, PLATE_FACE_Y, 0), pitch=room.sample_choice(-30, 30)
                    ):
                        room.add_box((0, 0.006, 0), (0.008, 0.02, 0.009), style.insert_material)
                else:
                    _add_rocker(room, style, offset_x, 0.032, 0.066)
                for screw_z in np.array([-1, 1]) * (0.03 if is_toggle else 0.048):
                    room.add_disc(
                        offset_x, screw_z, 0.0025, PLATE_FACE_Y + 0.001, style.seam_material
                    )
        elif style.region == "europe":
            _add_plate(room, style, 0.082, 0.082)
            face_size = room.sample_uniform(0.052, 0.066)
            for offset_x in face_size / gang_count * offsets:
                _add_rocker(room, style, offset_x, face_size / gang_count - 0.002, face_size)
        else:
            _add_plate(room, style, 0.086, 0.086)
            for offset_x in 0.018 * offsets:
                _add_rocker(room, style, offset_x, 0.013, 0.026)
            for screw_x in (-0.032, 0.032):
                room.add_disc(screw_x, 0, 0.003, PLATE_FACE_Y + 0.001, style.seam_material)


def add_outlet(room: RoomBuilder, style: ElectricalStyle, x: float, z: float) -> None:
    """Add an outlet, sometimes with a plug, centered at (`x`, `z`) on the wall, in meters."""
    is_double = room.sample_bernoulli(0.5)
    with room.enter_frame((x, 0, z)), room.define_part("outlet"):
        if style.region == "america":
            _add_plate(room, style, 0.072, 0.116)
            socket_offsets = [(0.0, -0.02), (0.0, 0.02)]
        else:
            _add_plate(room, style, 0.152 if is_double else 0.084, 0.084)
            socket_offsets = [(-0.036, 0.0), (0.036, 0.0)] if is_double else [(0.0, 0.0)]
        for offset_x, offset_z in socket_offsets:
            if style.region == "uk":
                with room.enter_frame((0, 0, 0.025)):
                    _add_rocker(room, style, offset_x * 0.4, 0.011, 0.018)
            with room.enter_frame((offset_x, PLATE_FACE_Y, offset_z)):
                _add_socket(room, style)
    if room.sample_bernoulli(0.25):  # add a plug and its cable
        plug_position = (x + socket_offsets[0][0], 0.02, z + socket_offsets[0][1])
        cable_material = room.sample_choice(style.hole_material, style.insert_material)
        room.add_ellipsoid(plug_position, (0.034, 0.04, 0.034), cable_material)
        room.add_cylinder(
            plug_position, (x + room.sample_uniform(-0.1, 0.1), 0.02, 0), 0.003, cable_material
        )


def add_power_strip(
    room: RoomBuilder, style: ElectricalStyle, x: float, y: float, z: float
) -> None:
    """Add a power strip that lies face up at (`x`, `y`) on a surface at height `z`, in meters."""
    socket_count = room.sample_choice(3, 4, 5, 6)
    socket_spacing = 0.056 if style.region == "uk" else 0.045
    length = socket_spacing * (socket_count + 1) + 0.01
    housing_material = (
        materials.create_white_finish(room)
        if room.sample_bernoulli(0.75)
        else materials.create_black_finish(room)
    )
    with (
        room.enter_frame((x, y, z), yaw=room.sample_uniform(-25, 25)),
        room.enter_frame((0, 0, 0.032), pitch=90),
    ):
        with room.define_part("power strip"):
            room.add_box((0, -0.016, 0), (length, 0.032, 0.055), housing_material)
            indicator_material = materials.create_solid_color(room, (0.8, 0.15, 0.08), emission=0.3)
            room.add_box(
                (socket_spacing * socket_count / 2, 0.002, 0),
                (0.013, 0.006, 0.024),
                indicator_material,
            )
            for index in range(socket_count):
                with room.enter_frame((socket_spacing * (index - socket_count / 2), 0, 0), roll=90):
                    _add_socket(room, style)
        cable_bend = (length / 2 + 0.08, -0.027, 0.02)
        room.add_cylinder(
            (length / 2, -0.016, 0), cable_bend, 0.004, housing_material, rounded=True
        )
        room.add_cylinder(cable_bend, (cable_bend[0] + 0.04, -0.027, y), 0.004, housing_material)


def _add_plate(room: RoomBuilder, style: ElectricalStyle, width: float, height: float) -> None:
    room.add_box(
        (0, PLATE_FACE_Y / 2, 0),
        (width - 0.004, PLATE_FACE_Y, height - 0.004),
        style.plate_material,
    )
    room.add_box((0, 0.0025, 0), (width, 0.005, height), style.plate_material)
    room.add_box((0, 0.0005, -0.001), (width + 0.002, 0.001, height + 0.002), style.seam_material)


def _add_rocker(
    room: RoomBuilder, style: ElectricalStyle, x: float, width: float, height: float
) -> None:
    room.add_box(
        (x, PLATE_FACE_Y, 0), (width + 0.0025, 0.001, height + 0.0025), style.seam_material
    )
    with room.enter_frame((x, PLATE_FACE_Y, 0), pitch=room.sample_choice(-5, 5)):
        room.add_box((0, 0.002, 0), (width, 0.005, height), style.insert_material)


def _add_socket(room: RoomBuilder, style: ElectricalStyle) -> None:
    if style.region == "europe":
        room.add_disc(0, 0, 0.0205, 0.0006, style.seam_material)
        # The offset simulates the shadow in a recessed socket.
        room.add_disc(0, -0.0015, 0.0175, 0.001, style.insert_material)
        for x in (-0.0095, 0.0095):
            room.add_disc(x, 0, 0.0028, 0.0016, style.hole_material)
    elif style.region == "america":
        room.add_disc(0, 0, 0.0172, 0.0006, style.seam_material)
        room.add_disc(0, 0, 0.0162, 0.001, style.insert_material)
        for x in (-0.0063, 0.0063):
            room.add_box((x, 0.001, 0.004), (0.0025, 0.001, 0.009), style.hole_material)
        room.add_disc(0, -0.008, 0.0028, 0.0016, style.hole_material)
    else:
        room.add_box((0, 0, 0.006), (0.0045, 0.002, 0.009), style.hole_material)
        for x in (-0.011, 0.011):
            room.add_box((x, 0, -0.016), (0.008, 0.002, 0.0045), style.hole_material)
