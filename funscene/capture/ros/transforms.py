"""TF lookup: the transform between two coordinate frames of a bag at a timestamp."""

from collections import defaultdict
from typing import Any

import numpy as np

from funscene.capture.poses import MAX_GAP_S, Trajectory, quaternion_to_pose
from funscene.capture.ros.bag import Bag, get_timestamp_s, normalize_frame_id
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

POSE_MESSAGE_TYPES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped")
MAX_ODOM_GAP_S = 60  # a localizer may publish map -> odom infrequently


class TransformTree:
    """The TF tree of `bag`, for the optical frame `camera_frame`.

    A pose topic supplies the motion if `options.pose_topic` is set, or if no dynamic transform is
    above the camera. The world frame is `options.world_frame`, or else `map`, or else the root.
    """

    def __init__(self, bag: Bag, camera_frame: str, options: CaptureOptions) -> None:
        # All three are keyed by the child frame.
        self._static_transforms: dict[str, np.ndarray] = {}
        self._trajectories: dict[str, Trajectory] = {}
        self._parents: dict[str, str] = {}
        for (parent, child), rows in _read_tf_rows(bag).items():
            self._add_link(parent, child, np.array(rows))
        is_moving = self._trajectories.keys() & set(self._get_ancestors(camera_frame))
        if options.pose_topic or not is_moving:
            self._add_odometry(bag, camera_frame, options.pose_topic)
        ancestors = self._get_ancestors(camera_frame)
        self._world_frame = options.world_frame or ("map" if "map" in ancestors else ancestors[-1])
        if self._get_ancestors(self._world_frame)[-1] != ancestors[-1]:
            raise CaptureError(
                f"TF does not connect {camera_frame} to {self._world_frame}, only to: "
                f"{', '.join(ancestors[1:])}."
            )

    def lookup_transform(self, source_frame: str, target_frame: str, time_s: float) -> np.ndarray:
        """Return the pose (4, 4) of `source_frame` in `target_frame` at `time_s`."""
        target_ancestors = self._get_ancestors(target_frame)
        for ancestor in self._get_ancestors(source_frame):
            if ancestor in target_ancestors:
                source_pose = self._compose_pose(source_frame, ancestor, time_s)
                target_pose = self._compose_pose(target_frame, ancestor, time_s)
                return np.linalg.inv(target_pose) @ source_pose
        raise CaptureError(
            f"TF does not connect {source_frame} to {target_frame}. "
            "Record /tf_static, or the aligned depth."
        )

    def lookup_world_pose(self, frame: str, time_s: float) -> np.ndarray:
        """Return the pose (4, 4) of `frame` in the world frame at `time_s`."""
        return self.lookup_transform(frame, self._world_frame, time_s)

    def _compose_pose(self, frame: str, ancestor: str, time_s: float) -> np.ndarray:
        """Return the pose (4, 4) of `frame` in its `ancestor`."""
        pose = np.eye(4)
        while frame != ancestor:
            if frame in self._static_transforms:
                pose = self._static_transforms[frame] @ pose
            else:
                max_gap_s = MAX_ODOM_GAP_S if frame.endswith("odom") else MAX_GAP_S
                pose = self._trajectories[frame].interpolate_pose(time_s, max_gap_s) @ pose
            frame = self._parents[frame]
        return pose

    def _add_link(self, parent: str, child: str, rows: np.ndarray) -> None:
        """Add a transform from `rows` (N, 8). It is static if it is untimed or constant."""
        if child in self._get_ancestors(parent):
            return  # it would create a cycle
        self._parents[child] = parent
        self._static_transforms.pop(child, None)
        description = f"TF {parent} -> {child}"
        if not rows[:, 0].any() or np.ptp(rows[:, 1:], axis=0).max() < 1e-9:
            pose = quaternion_to_pose(rows[-1, 1:4], rows[-1, 4:], description)
            self._static_transforms[child] = pose
        else:
            trajectory = Trajectory(rows[:, 0], rows[:, 1:4], rows[:, 4:], description)
            self._trajectories[child] = trajectory

    def _add_odometry(self, bag: Bag, camera_frame: str, pose_topic: str | None) -> None:
        """Add the link that `pose_topic`, or else the bag's only pose topic, provides."""
        topics = [
            topic for topic in bag.find_topics(*POSE_MESSAGE_TYPES) if pose_topic in (None, topic)
        ]
        if not pose_topic:
            topics = [
                topic for topic in topics if "goal" not in topic and "initialpose" not in topic
            ]
        if len(topics) > 1:
            raise CaptureError(
                f"{bag.source_path} has no moving TF, and several pose topics. Choose "
                f"with --pose-topic: {', '.join(topics)}"
            )
        ancestors = self._get_ancestors(camera_frame)
        if not topics:
            if pose_topic:
                cause = f"no poses on {pose_topic}"
            elif {"map", "odom", "world"} & set(ancestors):
                return  # the camera is stationary
            else:
                cause = f"no poses: {camera_frame!r} has no moving TF, and there is no odometry"
            raise CaptureError(
                f"{bag.source_path} has {cause}. Record /tf and /tf_static while SLAM runs."
            )
        with bag.guard_read():
            messages = [message for _, message in bag.iter_messages(topics)]
        default_child = "base_link" if "base_link" in ancestors else ancestors[-1]
        child = normalize_frame_id(getattr(messages[0], "child_frame_id", "")) or default_child
        if child not in ancestors:
            raise CaptureError(
                f"TF does not connect {camera_frame} to {child}, whose pose is on "
                f"{topics[0]}. Record /tf_static."
            )
        rows = []
        for message in messages:
            pose = getattr(message.pose, "pose", message.pose)  # unwraps a PoseWithCovariance
            rows.append(_create_row(get_timestamp_s(message), pose.position, pose.orientation))
        parent = normalize_frame_id(messages[0].header.frame_id) or "world"
        self._add_link(parent, child, np.array(rows))

    def _get_ancestors(self, frame: str) -> list[str]:
        """Return the path from `frame` to its root, including both."""
        path = [frame]
        while path[-1] in self._parents:
            path.append(self._parents[path[-1]])
        return path


def _read_tf_rows(bag: Bag) -> dict[tuple[str, str], list[list[float]]]:
    """Return the rows of each (parent, child) link. Rows from a static topic have timestamp 0."""
    rows: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    topics = [topic for topic, name in bag.message_types.items() if name.lower() == "tfmessage"]
    with bag.guard_read():
        for topic, message in bag.iter_messages(topics):
            for stamped in message.transforms:
                parent = normalize_frame_id(stamped.header.frame_id)
                child = normalize_frame_id(stamped.child_frame_id)
                time_s = 0 if topic.endswith("_static") else get_timestamp_s(stamped)
                row = _create_row(time_s, stamped.transform.translation, stamped.transform.rotation)
                rows[parent, child].append(row)
    return rows


def _create_row(time_s: float, position: Any, quaternion: Any) -> list[float]:
    xyzw = quaternion.x, quaternion.y, quaternion.z, quaternion.w
    return [time_s, position.x, position.y, position.z, *xyzw]
