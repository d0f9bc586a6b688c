"""Capture validation, gravity alignment and keyframe selection."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageFilter

from funscene.capture.frame_sampling import compute_sharpness
from funscene.capture.reader_registry import open_capture
from funscene.capture.validation import validate_capture
from funscene.scene.errors import CaptureError
from funscene.scene.progress import Progress
from tests.support import raycast_room
from tests.support.environment import require_test_data


@pytest.fixture
def capture_copy(capture, tmp_path):
    return shutil.copytree(capture, tmp_path / "scan é")


def validate_path(path):
    return validate_capture(open_capture(path), Progress())


def compute_angle_deg(vector_a, vector_b):
    cosine = np.dot(vector_a, vector_b) / np.linalg.norm(vector_a) / np.linalg.norm(vector_b)
    return np.degrees(np.arccos(cosine))


def convert_pose_to_centimeters(pose):
    translation = pose[:, 3] - [*raycast_room.ROOM_TO_WORLD[:3, 3], 0]
    return np.c_[pose[:, :3], translation * [100, 100, 100, 1]]


def test_up_and_floor_are_estimated_in_tilted_world_frame(capture):
    report = validate_path(capture)
    up = report.manhattan_frame.up
    assert report.problems == report.warnings == []
    assert compute_angle_deg(up, raycast_room.ROOM_TO_WORLD[:3, 2]) < 1
    expected_floor = raycast_room.transform_to_world([0, 1, 0]) @ up
    assert report.manhattan_frame.floor == pytest.approx(expected_floor, abs=0.02)


def test_redkitchen_is_valid_and_up_matches_label():
    path = require_test_data("captures/redkitchen")
    report = validate_path(path)
    expected_up = json.loads((path / "labels.json").read_text())["up"]
    assert report.to_dict()["frames"] == 200 and not report.problems
    assert compute_angle_deg(report.manhattan_frame.up, expected_up) < 3
    assert 10 < len(report.keyframes) < 60


def test_sequence_uses_intrinsics_of_parent_directory():
    path = require_test_data("captures/3dmatch-lounge")
    assert validate_path(path).to_dict()["frames"] == 5
    assert validate_path(path / "seq-01").to_dict()["frames"] == 5


def test_open_capture_decodes_only_one_image(capture_copy):
    for path in sorted(capture_copy.glob("*.png"))[1:]:
        path.write_bytes(b"")
    assert len(open_capture(capture_copy).frames) == 12


def test_blurred_frame_is_not_selected_as_keyframe(capture_copy):
    path = capture_copy / "frame-000005.color.png"
    sharp_image = Image.open(path).copy()
    sharp_image.filter(ImageFilter.GaussianBlur(3)).save(path)
    blurred_sharpness = compute_sharpness(np.asarray(Image.open(path)))
    assert blurred_sharpness < compute_sharpness(np.asarray(sharp_image)) / 2
    keyframes = validate_path(capture_copy).keyframes
    assert "frame-000005" not in [keyframe.source.name for keyframe in keyframes]


def test_report_ignores_text_format_file_naming_and_hidden_files(capture, capture_copy):
    for path in capture_copy.glob("*.txt"):
        rows = [",\t".join(line.split()) for line in path.read_text().splitlines()]
        path.write_bytes("\r\n".join(["\ufeff# saved by hand", *rows, "", ""]).encode())
    for path in capture_copy.glob("frame-*"):
        path.rename(path.with_name(path.name.replace("-00000", "-").replace(".png", ".PNG")))
    (capture_copy / ".DS_Store").touch()
    (capture_copy / "._frame-1.pose.txt").write_bytes(b"\0\5")
    assert validate_path(capture_copy).to_dict() == validate_path(capture).to_dict()


def test_invalid_frames_are_skipped_and_counted(capture_copy):
    (capture_copy / "frame-000001.color.png").write_bytes(b"not an image")
    (capture_copy / "frame-000002.depth.png").unlink()
    np.savetxt(capture_copy / "frame-000003.pose.txt", np.full((4, 4), -np.inf))
    outlier_pose = np.loadtxt(capture_copy / "frame-000008.pose.txt")
    outlier_pose[0, 3] += 30
    np.savetxt(capture_copy / "frame-000008.pose.txt", outlier_pose)
    report = validate_path(capture_copy)
    assert report.to_dict()["frames"] == 8 and not report.problems
    assert "Skipped 4 of 12" in report.warnings[0]


@pytest.mark.parametrize(
    ("pattern", "contents", "expected_message"),
    [
        ("*.pose.txt", b"nan " * 16, "usable pose.*tracking was lost"),
        ("*.pose.txt", b"1 2 3", "3 numbers"),
        ("*.color.png", b"junk", "No frame.*unreadable"),
        ("camera-*", b"1 2 3", "not a camera matrix"),
        ("camera-*", None, "no camera-intrinsics.txt"),
        ("frame-*", None, "no layout"),
    ],
)
def test_unusable_capture_error_states_cause(capture_copy, pattern, contents, expected_message):
    for path in capture_copy.glob(pattern):
        if contents is None:
            path.unlink()
        else:
            path.write_bytes(contents)
    with pytest.raises(CaptureError, match=expected_message):
        validate_path(capture_copy)


@pytest.mark.parametrize(
    ("modify_pose", "expected_message"),
    [
        (np.linalg.inv, "inverted"),
        (lambda pose: pose @ np.diag([1, -1, -1, 1]), "OpenGL"),
        (convert_pose_to_centimeters, "0.01 times"),
        (lambda pose: np.eye(4), "poses do not"),
    ],
)
def test_wrong_pose_convention_is_diagnosed(capture_copy, modify_pose, expected_message):
    for path in capture_copy.glob("*.pose.txt"):
        np.savetxt(path, modify_pose(np.loadtxt(path)))
    assert expected_message in validate_path(capture_copy).problems[0]
