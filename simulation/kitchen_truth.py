"""Ground truth for the demo kitchen, measured on the compiled model's visible geometry."""

import mujoco
import numpy as np

from funscene.sim.lamps import LAMPS, read_wiring
from simulation.ground_truth import (
    GroundTruthElement,
    GroundTruthObject,
    compute_bounding_box,
    count_visible_frames,
)

_COLLISION_GROUP = 4
# name: (label, body). The published geoms have no names, so parts are identified by body.
_BODY_OBJECTS = {
    "microwave": ("microwave", "microroot"),
    "stove": ("stove", "ovenroot"),
    "range_hood": ("range hood", "hoodroot"),
    "kettle": ("kettle", "kettleroot"),
    "hinged_cabinet": ("cabinet", "hingecab"),
    "sliding_cabinet": ("cabinet", "slide"),
    **{lamp: ("lamp", lamp) for lamp in LAMPS},
}
_MOVING_DOORS = {
    "microwave_door": ("microwave door", "microdoorroot"),
    "left_hinged_door": ("cabinet door", "hingeleftdoor"),
    "right_hinged_door": ("cabinet door", "hingerightdoor"),
    "sliding_door": ("cabinet door", "slidelink"),
}
# name: (label, body, indices among the body's visible geoms, index of its handle's bar)
_FIXED_PARTS = {
    "oven_door": ("oven door", "ovenroot", [19], 9),
    "oven_drawer": ("drawer", "ovenroot", [18], 6),
    "tap": ("tap", "counters", list(range(4, 11)), 11),
    "sink": ("sink", "counters", [3], None),
}
# These panels are part of a single cabinet mesh, so their corners are taken from its vertices.
# name: (label, minimum corner, maximum corner, index of the handle's bar in `counters`)
_SINK_PANELS = {
    "sink_drawer": ("drawer", (0.290, 0.059, 0.701), (0.621, 0.079, 0.864), 12),
    "sink_door": ("cabinet door", (0.290, 0.059, 0.0), (0.621, 0.079, 0.695), 15),
}


def compute_kitchen_ground_truth(
    model: mujoco.MjModel, data: mujoco.MjData, pixel_counts: np.ndarray
) -> tuple[list[GroundTruthElement], list[GroundTruthObject]]:
    """Return the elements and objects of the kitchen `model` in the state `data`.

    `pixel_counts` is the (frames, geoms) array that `write_capture` returns.
    """
    elements: list[GroundTruthElement] = []
    objects: list[GroundTruthObject] = []

    def get_visible_geoms(body: str) -> list[int]:
        is_in_body = model.geom_bodyid == model.body(body).id
        return np.flatnonzero(is_in_body & (model.geom_group != _COLLISION_GROUP)).tolist()

    def add_handle(
        parent_name: str, bar_geom: int, moves: bool, local_normal: tuple = (0, -1, 0)
    ) -> None:
        normal = data.xmat[model.geom_bodyid[bar_geom]].reshape(3, 3) @ local_normal
        center = data.geom_xpos[bar_geom]
        frame_count = count_visible_frames(pixel_counts, [bar_geom])
        elements.append(
            GroundTruthElement(
                f"{parent_name}_handle", "handle", center, normal, moves, parent_name, frame_count
            )
        )

    for name, (label, body) in _BODY_OBJECTS.items():
        objects.append(
            GroundTruthObject(
                name, label, *compute_bounding_box(model, data, get_visible_geoms(body))
            )
        )
    add_handle("kettle", get_visible_geoms("kettleroot")[1], moves=False, local_normal=(0, 0, 1))

    for name, (label, body) in _MOVING_DOORS.items():
        door_geoms = np.array(get_visible_geoms(body))
        is_panel = np.isin(
            model.geom_type[door_geoms],
            [int(mujoco.mjtGeom.mjGEOM_BOX), int(mujoco.mjtGeom.mjGEOM_MESH)],
        )
        panel_geoms, handle_geoms = door_geoms[is_panel], door_geoms[~is_panel]
        add_handle(name, handle_geoms[model.geom_size[handle_geoms, 1].argmax()], moves=True)
        joint = model.body(body).jntadr[0]
        is_sliding = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
        opening_axis = data.xaxis[joint] * np.sign(model.jnt_range[joint].sum())
        center, size = compute_bounding_box(model, data, panel_geoms)
        objects.append(
            GroundTruthObject(
                name,
                label,
                center,
                size,
                "slide" if is_sliding else "hinge",
                opening_axis,
                data.xanchor[joint],
            )
        )

    for name, (label, body, indices, bar_index) in _FIXED_PARTS.items():
        geoms = [get_visible_geoms(body)[index] for index in indices]
        objects.append(GroundTruthObject(name, label, *compute_bounding_box(model, data, geoms)))
        if bar_index is not None:
            add_handle(name, get_visible_geoms(body)[bar_index], moves=False)
    for name, (label, min_corner, max_corner, bar_index) in _SINK_PANELS.items():
        objects.append(
            GroundTruthObject(
                name, label, np.add(min_corner, max_corner) / 2, np.subtract(max_corner, min_corner)
            )
        )
        add_handle(name, get_visible_geoms("counters")[bar_index], moves=False)

    for number in range(1, 5):
        geoms = get_visible_geoms(f"knob {number}")
        center = data.geom_xpos[geoms[0]]
        normal = data.joint(f"knob_Joint_{number}").xaxis
        frame_count = count_visible_frames(pixel_counts, geoms)
        elements.append(
            GroundTruthElement(f"knob_{number}", "knob", center, normal, True, "stove", frame_count)
        )
    for index, lamp in enumerate(read_wiring(model)):
        name = f"switch_{index}"
        center = data.body(name).xpos
        normal = data.body(f"{name}_plate").xmat.reshape(3, 3)[:, 0]
        frame_count = count_visible_frames(pixel_counts, get_visible_geoms(name))
        elements.append(
            GroundTruthElement(name, "light switch", center, normal, True, lamp, frame_count)
        )
    return elements, objects
