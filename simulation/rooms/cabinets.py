"""Cabinets with doors and drawers, standing against a wall and centered on x = 0."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from simulation.rooms import materials
from simulation.rooms.builder import RoomBuilder
from simulation.rooms.handles import HandleStyle, add_handle, sample_handle_style

PANEL_THICKNESS_M = 0.018
PREFERRED_HANDLE_HEIGHT_M = 1.05


@dataclass(frozen=True)
class CabinetStyle:
    """The materials, panel profile and handles that a group of cabinets shares."""

    panel_material: str
    carcass_material: str
    shadow_material: str
    gap: float  # between adjacent panels, in meters
    panel_profile: str  # "flat", "framed" or "raised"
    handle: HandleStyle
    has_vertical_handles: bool


def sample_cabinet_style(room: RoomBuilder) -> CabinetStyle:
    """Return a random style, and add its materials to `room`."""
    panel_material = materials.create_furniture_finish(room)
    is_matching = room.sample_bernoulli(0.7)
    carcass_material = panel_material if is_matching else materials.create_furniture_finish(room)
    return CabinetStyle(
        panel_material=panel_material,
        carcass_material=carcass_material,
        shadow_material=materials.create_black_finish(room),
        gap=room.sample_choice(0.004, 0.005, 0.007, 0.012, 0.03),
        panel_profile=room.sample_choice("flat", "flat", "framed", "raised"),
        handle=sample_handle_style(room),
        has_vertical_handles=room.sample_bernoulli(0.75),
    )


def add_cabinet(
    room: RoomBuilder,
    style: CabinetStyle,
    width: float,
    depth: float,
    z_range: tuple[float, float],
    panel_layout: str,
) -> None:
    """Add a cabinet of `width` by `depth` meters, between the two heights in `z_range`.

    `panel_layout` is "doors", "drawers", or "mixed" for a drawer above doors.
    """
    bottom, top = z_range
    center_z = (bottom + top) / 2
    height = top - bottom
    with room.define_part("cabinet"):
        room.add_box((0, depth / 2, center_z), (width, depth, height), style.carcass_material)
        if style.gap < 0.01:  # a dark backing simulates the shadow in a narrow gap
            room.add_box(
                (0, depth, center_z), (width - 0.001, 0.024, height - 0.008), style.shadow_material
            )
    with room.enter_frame((0, depth, 0)):
        if panel_layout == "drawers":
            drawer_count = max(1, round(height / room.sample_uniform(0.13, 0.28)))
            relative_heights = np.linspace(room.sample_choice(1.0, 1.0, 1.6), 1, drawer_count)
            drawer_boundaries = (
                bottom + height * np.append(0, relative_heights.cumsum()) / relative_heights.sum()
            )
            for drawer_bottom, drawer_top in pairwise(drawer_boundaries):
                _add_drawer(room, style, width, drawer_bottom, drawer_top)
            return
        if panel_layout == "mixed":
            split_z = top - room.sample_uniform(0.13, 0.19)
            _add_drawer(room, style, width, split_z, top)
            top = split_z
        if width > 0.6:
            for side in (-1, 1):
                with room.enter_frame((side * width / 4, 0, 0)):
                    _add_door(room, style, width / 2, bottom, top, hinge_side=side)
        else:
            _add_door(room, style, width, bottom, top, hinge_side=room.sample_choice(-1, 1))


def _add_drawer(
    room: RoomBuilder, style: CabinetStyle, width: float, bottom: float, top: float
) -> None:
    z = (bottom + top) / 2
    with room.define_part("drawer", motion="slide", axis=(0, 1, 0), origin=(0, 0, z)) as drawer:
        _add_panel(room, style, width, bottom, top)
    has_two_handles = width > 0.75 and style.handle.length < 0.15
    for x in (-width / 4, width / 4) if has_two_handles else (0,):
        with room.enter_frame((x, PANEL_THICKNESS_M, z)):
            add_handle(room, style.handle, drawer, 0.7 * width)


def _add_door(
    room: RoomBuilder, style: CabinetStyle, width: float, bottom: float, top: float, hinge_side: int
) -> None:
    hinge = (hinge_side * width / 2, 0, (bottom + top) / 2)
    with room.define_part(
        "cabinet door", motion="hinge", axis=(0, 0, -hinge_side), origin=hinge
    ) as door:
        _add_panel(room, style, width, bottom, top)
    is_vertical = style.has_vertical_handles and style.handle.shape != "cup"
    length = min(style.handle.length, 0.6 * (top - bottom if is_vertical else width))
    edge_margin = 0.03 + style.gap / 2
    inset_x, inset_z = (
        (edge_margin, edge_margin + length / 2)
        if is_vertical
        else (edge_margin + length / 2, edge_margin)
    )
    z = np.clip(PREFERRED_HANDLE_HEIGHT_M, bottom + inset_z, top - inset_z)
    with room.enter_frame(
        (-hinge_side * (width / 2 - inset_x), PANEL_THICKNESS_M, z), roll=90 if is_vertical else 0
    ):
        add_handle(room, style.handle, door, length)


def _add_panel(
    room: RoomBuilder, style: CabinetStyle, width: float, bottom: float, top: float
) -> None:
    z = (bottom + top) / 2
    width -= style.gap
    height = top - bottom - style.gap
    if style.panel_profile == "flat" or height < 0.2:
        room.add_box(
            (0, PANEL_THICKNESS_M / 2, z), (width, PANEL_THICKNESS_M, height), style.panel_material
        )
        return
    rail_width = 0.055
    y = PANEL_THICKNESS_M / 2
    room.add_box(
        (0, 0.007, z), (width - rail_width, 0.012, height - rail_width), style.panel_material
    )
    for side in (-1, 1):
        room.add_box(
            (side * (width - rail_width) / 2, y, z),
            (rail_width, 2 * y, height),
            style.panel_material,
        )
        room.add_box(
            (0, y, z + side * (height - rail_width) / 2),
            (width - 2 * rail_width, 2 * y, rail_width),
            style.panel_material,
        )
    if style.panel_profile == "raised":
        room.add_box(
            (0, y, z),
            (width - 2.7 * rail_width, 2 * y, height - 2.7 * rail_width),
            style.panel_material,
        )
