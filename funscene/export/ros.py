"""Converts nodes and plans to ROS 2 messages, and writes bags for `ros2 bag play` and Foxglove."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from funscene.scene.errors import RequestError
from funscene.scene.graph import SceneGraph
from funscene.scene.plan import Plan
from funscene.scene.transform import Transform

TYPESTORE = get_typestore(Stores.ROS2_HUMBLE)
# Values of visualization_msgs/Marker.type.
ARROW_MARKER = 0
CUBE_MARKER = 1
TEXT_MARKER = 9
COLORS_RGBA = {
    "element": (0.95, 0.45, 0.1, 0.9),
    "object": (0.2, 0.5, 0.9, 0.35),
    "step": (0.1, 0.7, 0.3, 1.0),
    "label": (1, 1, 1, 1),
}
NANOSECONDS_PER_SECOND = 10**9
STEP_ARROW_LENGTH_M = 0.15


def node_markers(graph: SceneGraph, frame: Transform) -> Any:
    """Return a MarkerArray in `frame`: a box and a label for each node, an arrow for each edge."""
    nodes = {node.id: frame.transform_node(node) for node in graph.nodes}
    markers = []
    for index, node in enumerate(nodes.values()):
        pose = _create_pose(node.center, node.rotation)
        box_marker = _create_marker(
            frame.name,
            f"{node.kind}s",
            index,
            CUBE_MARKER,
            pose,
            scale=node.size,
            rgba=COLORS_RGBA[node.kind],
            text=node.id,
        )
        label_marker = _create_marker(
            frame.name,
            "labels",
            index,
            TEXT_MARKER,
            pose,
            scale=(0, 0, 0.04),
            rgba=COLORS_RGBA["label"],
            text=f"{node.label} ({node.id})",
        )
        markers += [box_marker, label_marker]
    markers += [
        _create_marker(
            frame.name,
            "edges",
            index,
            ARROW_MARKER,
            _create_pose((0, 0, 0)),
            scale=(0.005, 0.015, 0),
            rgba=(*COLORS_RGBA["element"][:3], edge.confidence),
            text=edge.relation,
            points=(nodes[edge.element].center, nodes[edge.object].center),
        )
        for index, edge in enumerate(graph.edges)
    ]
    return _create_message("visualization_msgs/MarkerArray", markers)


def step_poses(plan: Plan) -> list[Any]:
    """Return a PoseStamped for each step of `plan`, in the plan's frame."""
    return [
        _create_message(
            "geometry_msgs/PoseStamped",
            _create_header(plan.frame),
            _create_pose(step.position, step.orientation),
        )
        for step in plan.steps
    ]


def step_markers(plan: Plan) -> Any:
    """Return a MarkerArray with an arrow for each step of `plan`, and its skill as the text."""
    markers = []
    for index, step in enumerate(plan.steps):
        arrow_tip = step.position + STEP_ARROW_LENGTH_M * np.array(step.direction)
        markers.append(
            _create_marker(
                plan.frame,
                "steps",
                index,
                ARROW_MARKER,
                _create_pose((0, 0, 0)),
                scale=(0.01, 0.025, 0),
                rgba=COLORS_RGBA["step"],
                text=step.skill,
                points=(step.position, arrow_tip.tolist()),
            )
        )
    return _create_message("visualization_msgs/MarkerArray", markers)


def write_bag(path: Path, graph: SceneGraph, frame: Transform, plan: Plan | None = None) -> None:
    """Write the markers of `graph` in `frame`, and any `plan`, to a new bag directory at `path`."""
    if path.exists():
        raise RequestError(f"{path} already exists. Choose a new directory for the bag.")
    messages_by_topic = {"/funscene/nodes": [node_markers(graph, frame)]}
    if plan:
        messages_by_topic["/funscene/plan_markers"] = [step_markers(plan)]
        messages_by_topic["/funscene/plan"] = step_poses(plan)
    with Writer(path, version=8) as bag:
        for topic, messages in messages_by_topic.items():
            message_type = messages[0].__msgtype__
            connection = bag.add_connection(topic, message_type, typestore=TYPESTORE)
            for timestamp_s, message in enumerate(messages, 1):
                payload = TYPESTORE.serialize_cdr(message, message_type)
                bag.write(connection, timestamp_s * NANOSECONDS_PER_SECOND, payload)


def _create_message(type_name: str, *args: Any, **kwargs: Any) -> Any:
    package, _, name = type_name.partition("/")
    return TYPESTORE.types[f"{package}/msg/{name}"](*args, **kwargs)


def _create_header(frame_name: str) -> Any:
    # A stamp of zero requests TF's latest transform, which suits a static room.
    stamp = _create_message("builtin_interfaces/Time", 0, 0)
    return _create_message("std_msgs/Header", stamp, frame_name)


def _create_pose(position: Sequence[float], quaternion_xyzw: Sequence[float] | None = None) -> Any:
    quaternion = np.array(quaternion_xyzw or (0, 0, 0, 1.0))
    return _create_message(
        "geometry_msgs/Pose",
        _create_message("geometry_msgs/Point", *position),
        _create_message("geometry_msgs/Quaternion", *(quaternion / np.linalg.norm(quaternion))),
    )


def _create_marker(
    frame_name: str,
    namespace: str,
    marker_id: int,
    marker_type: int,
    pose: Any,
    *,
    scale: Sequence[float],
    rgba: Sequence[float],
    text: str,
    points: Sequence[Sequence[float]] = (),
) -> Any:
    header = _create_header(frame_name)
    empty_data = np.zeros(0, np.uint8)
    return _create_message(
        "visualization_msgs/Marker",
        header=header,
        ns=namespace,
        id=marker_id,
        type=marker_type,
        action=0,
        pose=pose,
        scale=_create_message("geometry_msgs/Vector3", *(max(side, 0.001) for side in scale)),
        color=_create_message("std_msgs/ColorRGBA", *rgba),
        lifetime=_create_message("builtin_interfaces/Duration", 0, 0),
        frame_locked=False,
        points=[_create_message("geometry_msgs/Point", *point) for point in points],
        colors=[],
        texture_resource="",
        texture=_create_message("sensor_msgs/CompressedImage", header, "", empty_data),
        uv_coordinates=[],
        text=text,
        mesh_resource="",
        mesh_file=_create_message("visualization_msgs/MeshFile", "", empty_data),
        mesh_use_embedded_materials=False,
    )
