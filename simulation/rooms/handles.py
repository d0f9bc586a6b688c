"""Handles. Each lies along x at the current frame's origin, which is on its panel's surface."""

from dataclasses import dataclass

import numpy as np

from simulation.rooms import materials
from simulation.rooms.builder import LabeledPart, RoomBuilder


@dataclass(frozen=True)
class HandleStyle:
    """The shape, material and dimensions of a handle, in meters."""

    shape: str  # "bar", "square", "bow", "knob" or "cup"
    material: str
    length: float
    radius: float
    standoff: float  # the distance from the panel


def sample_handle_style(room: RoomBuilder) -> HandleStyle:
    """Return a random style, and add its material to `room`."""
    shape = room.sample_choice("bar", "bar", "square", "bow", "bow", "knob", "knob", "cup")
    length = room.sample_uniform(0.1, 0.3 if shape in ("bar", "square") else 0.16)
    return HandleStyle(
        shape,
        materials.create_hardware_finish(room),
        length,
        room.sample_uniform(0.004, 0.009),
        room.sample_uniform(0.024, 0.04),
    )


def add_handle(
    room: RoomBuilder, style: HandleStyle, panel: LabeledPart, max_length: float
) -> None:
    """Add a handle that operates `panel`. `max_length` limits `style.length`, in meters."""
    half_length = min(style.length, max_length) / 2
    standoff, radius, material = style.standoff, style.radius, style.material
    with room.define_part("handle", operates=panel):
        if style.shape == "knob":
            width = 0.016 + 3 * radius
            room.add_ellipsoid((0, 0.024, 0), (width, 0.02, width), material)
            room.add_disc(0, 0, 0.006, 0.022, material)
        elif style.shape == "cup":
            room.add_ellipsoid((0, 0.004, 0), (0.09, 0.04, 0.032), material)
            room.add_box((0, 0.002, 0.012), (0.098, 0.004, 0.01), material)
        elif style.shape == "bow":
            arc_points = [
                (half_length * np.cos(angle), standoff * np.sin(angle), 0)
                for angle in np.linspace(0, np.pi, 10)
            ]
            # The middle segment is first, because the first geom gives the handle's position.
            for index in (4, 0, 1, 2, 3, 5, 6, 7, 8):
                room.add_cylinder(
                    arc_points[index], arc_points[index + 1], radius, material, rounded=True
                )
        elif style.shape == "square":
            room.add_box((0, standoff, 0), (2 * half_length, 0.007, 2 * radius), material)
            for x in (0.004 - half_length, half_length - 0.004):
                room.add_box((x, standoff / 2, 0), (0.008, standoff, 2 * radius), material)
        else:
            room.add_cylinder(
                (-half_length, standoff, 0), (half_length, standoff, 0), radius, material
            )
            for x in (-0.72 * half_length, 0.72 * half_length):
                room.add_disc(x, 0, 0.8 * radius, standoff, material)


def add_door_handle(room: RoomBuilder, door: LabeledPart, hinge_side: float) -> None:
    """Add a lever or a round knob that operates `door`.

    `hinge_side` is -1 or 1: the sign of x on the side of the hinge.
    """
    material = room.sample_choice(
        materials.create_metal, materials.create_metal, materials.create_black_finish
    )(room)
    with room.define_part("handle", operates=door):
        if room.sample_bernoulli(0.25):
            room.add_ellipsoid((0, 0.05, 0), (0.055, 0.04, 0.055), material)
        else:
            tip = (
                hinge_side * room.sample_uniform(0.1, 0.13),
                0.05,
                room.sample_uniform(-0.008, 0.004),
            )
            room.add_cylinder(
                (0, 0.05, 0), tip, room.sample_uniform(0.007, 0.011), material, rounded=True
            )
        room.add_disc(0, 0, 0.01, 0.05, material)
        if room.sample_bernoulli(0.6):
            room.add_disc(0, 0, 0.028, 0.008, material)
        else:
            room.add_box(
                (0, 0.003, -0.03), (0.042, 0.006, room.sample_uniform(0.15, 0.22)), material
            )
            room.add_disc(0, -0.07, 0.005, 0.007, materials.create_black_finish(room))
