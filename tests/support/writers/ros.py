"""Writers for ROS 1 and ROS 2 bags. No pose has an image's timestamp, to test interpolation."""

import shutil
import struct

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.support.writers.encoding import encode_image, quantize_depth
from tests.support.writers.scene import (
    FRAME_COUNT,
    ROOM_TO_Z_UP,
    Intrinsics,
    WrittenCapture,
    cast_rays,
    compute_camera_pose,
    create_transform,
    get_quaternion_xyzw,
    get_translation,
    render_depth,
    render_rgb,
)

COLOR_INTRINSICS = Intrinsics(640, 480, 470.0, 480.0, 331.0, 228.0)
COLOR_FRAME = "camera_color_optical_frame"
DEPTH_FRAME = "camera_depth_optical_frame"
BASE_TO_LINK = create_transform((0.2, 0.03, 1.1), "y", 14)
LINK_TO_OPTICAL = create_transform((0, 0.015, 0), "xyz", (-90, 0, -90))
POSE_TIMES_S = np.arange(-0.45, FRAME_COUNT - 0.5, 0.1)


def _to_timestamp_ns(time_s):
    return 1_714_558_530 * 10**9 + round((time_s + 0.3) * 1e9)


def _compute_base_pose(time_s):
    return (
        ROOM_TO_Z_UP @ compute_camera_pose(time_s) @ np.linalg.inv(BASE_TO_LINK @ LINK_TO_OPTICAL)
    )


def _compute_odometry_drift(time_s):
    return create_transform((0.8 + 0.01 * time_s, -0.3, 0), "z", 12 + 0.2 * time_s)


class BagBuilder:
    """Collects messages, then writes them by bag time. Images are recorded `latency_s` late."""

    def __init__(self, is_ros1=False, latency_s=0.0):
        self.is_ros1 = is_ros1
        self.latency_s = latency_s
        self.messages = []
        self.typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
        if is_ros1:
            definition = "geometry_msgs/TransformStamped[] transforms"
            self.typestore.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))

    def create_message(self, message_type, *values):
        return self.typestore.types[message_type.replace("/", "/msg/")](*values)

    def create_header(self, time_s, frame_id):
        stamp = self.create_message(
            "builtin_interfaces/Time", *divmod(_to_timestamp_ns(time_s), 10**9)
        )
        if self.is_ros1:  # its header starts with a sequence number
            return self.create_message("std_msgs/Header", 0, stamp, frame_id)
        return self.create_message("std_msgs/Header", stamp, frame_id)

    def add_message(self, topic, time_s, message_type, *values):
        self.messages.append(
            (_to_timestamp_ns(time_s + 0.002), topic, self.create_message(message_type, *values))
        )

    def add_transforms(self, topic, time_s, *links):
        """Add one TFMessage. Each of `links` is (parent frame, child frame, pose)."""
        stamped = []
        for parent, child, pose in links:
            translation = self.create_message("geometry_msgs/Vector3", *get_translation(pose))
            rotation = self.create_message("geometry_msgs/Quaternion", *get_quaternion_xyzw(pose))
            transform = self.create_message("geometry_msgs/Transform", translation, rotation)
            header = self.create_header(time_s, parent)
            stamped.append(
                self.create_message("geometry_msgs/TransformStamped", header, child, transform)
            )
        self.add_message(topic, time_s, "tf2_msgs/TFMessage", stamped)

    def add_static_transforms(self):
        """The robot and the camera driver each publish one static transform."""
        self.add_transforms("/tf_static", -1, ("base_link", "camera_link", BASE_TO_LINK))
        self.add_transforms("/tf_static", -0.9, ("camera_link", COLOR_FRAME, LINK_TO_OPTICAL))

    def add_trajectory(self):
        """Add map -> odom, which drifts, and odom -> base_link, which compensates for it."""
        for time_s in POSE_TIMES_S:
            self.add_transforms(
                "/tf",
                time_s,
                (
                    "odom",
                    "base_link",
                    np.linalg.inv(_compute_odometry_drift(time_s)) @ _compute_base_pose(time_s),
                ),
            )
        for time_s in np.arange(-0.3, FRAME_COUNT - 0.5, 0.2):
            self.add_transforms("/tf", time_s, ("map", "odom", _compute_odometry_drift(time_s)))

    def add_camera_info(self, topic, time_s, intrinsics, frame_id=COLOR_FRAME):
        """With distortion, P is for rectified images, which the bag does not have."""
        focal_scale = 0.93 if any(intrinsics.distortion) else 1
        projection = np.c_[intrinsics.matrix * (focal_scale, focal_scale, 1), np.zeros(3)]
        arrays = map(np.ravel, (intrinsics.distortion, intrinsics.matrix, np.eye(3), projection))
        full_image_roi = self.create_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        values = (
            self.create_header(time_s, frame_id),
            intrinsics.height,
            intrinsics.width,
            "plumb_bob",
            *arrays,
        )
        self.add_message(
            f"{topic}/camera_info", time_s, "sensor_msgs/CameraInfo", *values, 0, 0, full_image_roi
        )

    def add_image(self, topic, time_s, pixels, encoding, frame_id=COLOR_FRAME, padding=0):
        """Add an uncompressed Image, with `padding` extra bytes at the end of each row."""
        rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
        rows = np.pad(rows, ((0, 0), (0, padding)))
        values = self.create_header(time_s, frame_id), *pixels.shape[:2], encoding, 0, rows.shape[1]
        self.add_message(topic, time_s + self.latency_s, "sensor_msgs/Image", *values, rows.ravel())

    def add_compressed_image(self, topic, time_s, image_format, data):
        values = (
            self.create_header(time_s, COLOR_FRAME),
            image_format,
            np.frombuffer(data, np.uint8),
        )
        self.add_message(topic, time_s + self.latency_s, "sensor_msgs/CompressedImage", *values)

    def write_bag(self, path, storage=rosbag2.StoragePlugin.SQLITE3):
        """Write the messages to a new bag at `path`. `storage` applies only to ROS 2."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.is_ros1:
            writer = rosbag1.Writer(path)
            serialize = self.typestore.serialize_ros1
        else:
            writer = rosbag2.Writer(path, version=8, storage_plugin=storage)
            serialize = self.typestore.serialize_cdr
        connections = {}
        with writer:
            for recorded_ns, topic, message in sorted(self.messages, key=lambda entry: entry[0]):
                message_type = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, message_type, typestore=self.typestore
                    )
                writer.write(connections[topic], recorded_ns, serialize(message, message_type))
        return path


def write_ros1_bag(directory):
    """Raw images, with depth aligned to the distorted colour."""
    bag = BagBuilder(is_ros1=True)
    intrinsics = COLOR_INTRINSICS._replace(distortion=(-0.15, 0.06, 0.003, -0.002, 0.0))
    bag.add_static_transforms()
    bag.add_trajectory()
    for index in range(FRAME_COUNT):
        bag.add_image(
            "/camera/color/image_raw",
            index,
            render_rgb(intrinsics, index)[..., ::-1],
            "bgr8",
            padding=16,
        )
        bag.add_image(
            "/camera/aligned_depth_to_color/image_raw",
            index,
            quantize_depth(render_depth(intrinsics, index)),
            "16UC1",
        )
        bag.add_camera_info("/camera/color", index, intrinsics)
        bag.add_camera_info("/camera/aligned_depth_to_color", index, intrinsics)
    return WrittenCapture(bag.write_bag(directory / "room.bag"), ROOM_TO_Z_UP, FRAME_COUNT)


def write_ros2_sqlite(directory):
    """Compressed images, recorded 0.35 s after they were taken."""
    bag = BagBuilder(latency_s=0.35)
    scale, offset = 10100.0, -1009.0  # the codec's default quantization, for at most 10 m
    bag.add_static_transforms()
    bag.add_trajectory()
    for index in range(FRAME_COUNT):
        depth_m = render_depth(COLOR_INTRINSICS, index)
        depth_m[:, :48] = 0
        inverse_depth = np.where(depth_m > 0, scale / np.maximum(depth_m, 0.2) + offset, 0).astype(
            np.uint16
        )
        data = struct.pack("<iff", 0, scale, offset) + encode_image(".png", inverse_depth)
        jpeg = encode_image(".jpg", render_rgb(COLOR_INTRINSICS, index))
        bag.add_compressed_image(
            "/head/rgb/image_raw/compressed", index, "rgb8; jpeg compressed bgr8", jpeg
        )
        topic = "/head/depth_registered/image/compressedDepth"
        bag.add_compressed_image(topic, index, "32FC1; compressedDepth png", data)
        bag.add_camera_info("/head/rgb", index, COLOR_INTRINSICS)
        bag.add_camera_info("/head/depth_registered", index, COLOR_INTRINSICS)
    return WrittenCapture(bag.write_bag(directory / "rosbag2_room"), ROOM_TO_Z_UP, FRAME_COUNT)


def write_ros2_mcap(directory):
    """Depth and infrared come from a wider camera, 25 mm to the left of the colour one."""
    bag = BagBuilder()
    depth_intrinsics = Intrinsics(480, 360, 300.0, 300.0, 236.0, 183.0)
    depth_to_color = create_transform((-0.025, 0, 0))
    bag.add_static_transforms()
    bag.add_transforms(
        "/tf_static", -0.8, ("camera_link", DEPTH_FRAME, LINK_TO_OPTICAL @ depth_to_color)
    )
    bag.add_trajectory()
    for index in range(FRAME_COUNT):
        depth_m, box_indices = cast_rays(
            depth_intrinsics, compute_camera_pose(index) @ depth_to_color
        )
        depth_m[depth_m == 0] = depth_m[40:60, 80:120] = np.nan
        depth_m[60:64, 80:120] = np.inf
        bag.add_image(
            "/camera/infra1/image_rect_raw", index, box_indices * 15, "mono8", DEPTH_FRAME
        )
        bag.add_image("/camera/depth/image_rect_raw", index, depth_m, "32FC1", DEPTH_FRAME)
        bag.add_image("/camera/color/image_raw", index, render_rgb(COLOR_INTRINSICS, index), "rgb8")
        bag.add_camera_info("/camera/infra1", index, depth_intrinsics, DEPTH_FRAME)
        bag.add_camera_info("/camera/depth", index, depth_intrinsics, DEPTH_FRAME)
        bag.add_camera_info("/camera/color", index, COLOR_INTRINSICS)
    root = bag.write_bag(directory / "rosbag2_room", rosbag2.StoragePlugin.MCAP)
    path = next(root.glob("*.mcap")).rename(directory / "room.mcap")
    shutil.rmtree(root)
    return WrittenCapture(path, ROOM_TO_Z_UP, FRAME_COUNT)


def write_ros2_odometry(directory):
    """No /tf, so the world frame is `odom`. The only CameraInfo is one message, for colour."""
    bag = BagBuilder()
    bag.add_static_transforms()
    bag.add_camera_info("/camera/color", -0.5, COLOR_INTRINSICS)
    zero_velocity = bag.create_message("geometry_msgs/Vector3", 0.0, 0.0, 0.0)
    covariance = np.zeros(36)
    twist = bag.create_message("geometry_msgs/Twist", zero_velocity, zero_velocity)
    twist = bag.create_message("geometry_msgs/TwistWithCovariance", twist, covariance)
    for time_s in POSE_TIMES_S:
        point = bag.create_message(
            "geometry_msgs/Point", *get_translation(_compute_base_pose(time_s))
        )
        rotation = bag.create_message(
            "geometry_msgs/Quaternion", *get_quaternion_xyzw(_compute_base_pose(time_s))
        )
        pose = bag.create_message("geometry_msgs/Pose", point, rotation)
        pose = bag.create_message("geometry_msgs/PoseWithCovariance", pose, covariance)
        header = bag.create_header(time_s, "odom")
        bag.add_message("/odom", time_s, "nav_msgs/Odometry", header, "base_link", pose, twist)
    for index in range(FRAME_COUNT):
        bag.add_image("/camera/color/image_raw", index, render_rgb(COLOR_INTRINSICS, index), "rgb8")
        bag.add_image(
            "/camera/aligned_depth_to_color/image_raw",
            index,
            quantize_depth(render_depth(COLOR_INTRINSICS, index)),
            "16UC1",
        )
    return WrittenCapture(bag.write_bag(directory / "rosbag2_room"), ROOM_TO_Z_UP, FRAME_COUNT)


WRITERS = {
    "ros1-bag": write_ros1_bag,
    "ros2-sqlite": write_ros2_sqlite,
    "ros2-mcap": write_ros2_mcap,
    "ros2-odometry": write_ros2_odometry,
}
