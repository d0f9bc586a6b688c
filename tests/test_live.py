"""`LiveScan`: incremental builds during a recording."""

import time
from threading import Event, current_thread

import pytest

import funscene
from funscene.capture.keyframes import MIN_KEYFRAMES
from funscene.perception.detection import PIPELINE_BUFFER_SIZE
from funscene.scene.errors import CaptureError
from tests.support import raycast_room as room

BUILD_TIMEOUT_S = 120


def add_frames(scan, poses):
    """Render and add a frame for each of `poses`, and return whether each was accepted."""
    results = []
    for pose in poses:
        frame = room.render_frame(pose)
        results.append(scan.add(frame.rgb, frame.depth_m, pose, room.INTRINSICS))
    return results


def wait_for_first_build(scan):
    deadline = time.monotonic() + BUILD_TIMEOUT_S
    while not scan.graph.nodes and scan.problem is None and time.monotonic() < deadline:
        time.sleep(0.05)


def get_keyframe_names(scene):
    return set(scene.trace()[0].output["keyframes"])


def test_graph_grows_incrementally_without_repeating_detection(use_detector, tmp_path):
    detector = use_detector(room.ColorDetector(tolerance=25))
    poses = room.create_camera_path(20)
    with funscene.LiveScan(tmp_path / "scan", tmp_path / "scene") as scan:
        assert scan.graph.nodes == []
        assert all(add_frames(scan, poses[:10]))
        wait_for_first_build(scan)
        assert scan.scene.ask("Open the top drawer").nodes
        initial_keyframe_names = get_keyframe_names(scan.scene)
        assert all(add_frames(scan, poses[10:]))
        assert not any(add_frames(scan, poses[:3]))
    assert initial_keyframe_names < get_keyframe_names(scan.scene)
    assert sum(node.label == "handle" for node in scan.scene.nodes) == 4
    full_frame_count = sum(shape[:2] == (room.HEIGHT, room.WIDTH) for shape, _ in detector.calls)
    assert full_frame_count <= len(poses)


def test_opengl_poses_raise_on_finish_and_create_no_scene(detector, tmp_path):
    scan = funscene.LiveScan(tmp_path / "scan", tmp_path / "scene")
    for pose in room.create_camera_path():
        frame = room.render_frame(pose)
        scan.add(frame.rgb, frame.depth_m, pose * [1, -1, -1, 1], room.INTRINSICS)
    with pytest.raises(CaptureError, match="OpenGL"):
        scan.finish()
    assert not (tmp_path / "scene").exists()


def test_finish_cancels_background_build(use_detector, tmp_path):
    is_detecting = Event()
    background_calls = []

    class BlockingDetector(room.ColorDetector):
        """Blocks the background build's first call until the scan is finished."""

        def detect(self, image_rgb, queries=()):
            if current_thread() is scan._thread:
                background_calls.append(image_rgb.shape)
                is_detecting.set()
                assert scan._finish_event.wait(BUILD_TIMEOUT_S)
            return super().detect(image_rgb, queries)

    use_detector(BlockingDetector(tolerance=25))
    with funscene.LiveScan(tmp_path / "scan", tmp_path / "scene") as scan:
        add_frames(scan, room.create_camera_path(20))
        assert is_detecting.wait(BUILD_TIMEOUT_S)
    assert len(background_calls) <= PIPELINE_BUFFER_SIZE + 1 < MIN_KEYFRAMES
    assert sum(node.label == "handle" for node in scan.scene.nodes) == 4
    assert scan.problem is None
