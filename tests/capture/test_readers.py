"""Reads one synthetic room in every layout. The writers share no code with the readers."""

import os
import shutil
import zipfile
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import funscene
from funscene.capture.reader_registry import open_capture
from funscene.capture.validation import validate_capture
from funscene.scene.errors import CaptureError
from funscene.scene.progress import Progress
from tests.support import raycast_room
from tests.support.scene_files import read_scene_files
from tests.support.writers import GPS_LATITUDE, WRITERS, compute_surface_distances

TEXT_SUFFIXES = (".txt", ".json", ".csv", ".traj", ".pincam", ".log")
EDGE_CASE_TOKENS = [b"nan", b"-1", b"1e400", b"0", b"null", b"[]", b"\xff\xff\xff\x7f"]
CORRUPTIONS = ["empty", "truncate", "overwrite", "insert_token", "only_token", "delete"]


@pytest.fixture(scope="module")
def write_layout(tmp_path_factory):
    """A function that writes a layout once, and returns its directory and `WrittenCapture`."""

    @cache
    def write_once(layout):
        directory = tmp_path_factory.mktemp("layout")
        return directory, WRITERS[layout](directory)

    return write_once


@pytest.fixture
def copy_layout(write_layout):
    """A function that copies a layout to `destination`, and returns the capture's path there."""

    def copy_to_directory(layout, destination):
        directory, written = write_layout(layout)
        shutil.copytree(directory, destination)
        return destination / written.path.relative_to(directory)

    return copy_to_directory


def validate_path(path, for_build=True):
    return validate_capture(open_capture(path), Progress(), for_build=for_build)


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def corrupt_file(file, corruption, seed):
    if corruption == "delete":
        file.unlink()
        return
    data = file.read_bytes()
    rng = np.random.default_rng(seed)
    offset = int(rng.integers(len(data) + 1) * rng.choice([1, 0.01]))  # 0.01 targets the header
    token = rng.choice(EDGE_CASE_TOKENS)
    corrupted_data = {
        "empty": b"",
        "truncate": data[:offset],
        "overwrite": data[:offset] + rng.bytes(9) + data[offset + 9 :],
        "insert_token": data[:offset] + token + data[offset + 4 :],
        "only_token": token,
    }
    file.write_bytes(corrupted_data[corruption])


@pytest.mark.parametrize("layout", WRITERS)
def test_layout_yields_ground_truth_geometry_in_upright_frames(write_layout, layout):
    _, written = write_layout(layout)
    report = validate_path(written.path)
    world_to_room = np.linalg.inv(written.room_to_world)
    up = report.manhattan_frame.up
    assert not report.problems and report.to_dict()["frames"] == written.frame_count
    assert (world_to_room[:3, :3] @ up)[2] > np.cos(np.radians(2))
    for source in report.capture.frames[::3]:
        frame = source.load_frame()
        assert frame.camera.rotation[:, 1] @ up < -0.7
        # Upsampled depth is only as accurate as its original resolution.
        y, x = (indices * 7 for indices in np.nonzero(frame.depth_m[::7, ::7]))
        world_points = frame.camera.backproject_pixels(np.c_[x, y], frame.depth_m[y, x])
        points = world_points @ world_to_room[:3, :3].T + world_to_room[:3, 3]
        assert len(points) > 0.5 * frame.depth_m.size / 49
        assert np.quantile(compute_surface_distances(points), 0.95) < 0.005
        _, center, size = raycast_room.BOXES["door"]
        half_size = np.multiply(size, 0.5) + [-0.03, 0.01, -0.03]
        is_on_door = (np.abs(points - center) < half_size).all(1)
        color_errors = frame.rgb[y, x][is_on_door].astype(int) - raycast_room.COLORS["cabinet door"]
        assert (np.abs(color_errors).max(1) < 40).mean() > 0.9


@pytest.mark.parametrize(
    "layout", [name for name in WRITERS if "zip" not in name and "r3d" not in name]
)
def test_reader_accepts_platform_file_variants(write_layout, copy_layout, layout, tmp_path):
    """Extra nesting, macOS metadata, Windows text and upper-case suffixes; also in a ZIP file."""
    directory = tmp_path / "mes scans é" / "export"
    copy_layout(layout, directory)
    for file in list_files(directory):
        if file.suffix in TEXT_SUFFIXES:
            text = file.read_text().replace("\n", "\r\n").replace(" ", "\t")
            comment = "" if file.suffix == ".json" else "# saved again\r\n\r\n"
            file.write_text(f"\ufeff{comment}{text}\r\n", newline="")
        if file.suffix in (".jpg", ".png", ".txt", ".mp4", ".bag"):
            file.rename(file.with_suffix(file.suffix.upper()))
        file.with_name(f"._{file.name}").write_bytes(b"\0\5")
        file.with_name(".DS_Store").touch()
    expected = validate_path(write_layout(layout)[1].path).to_dict()
    actual = validate_path(directory.parent).to_dict()
    assert actual | {"warnings": []} == expected | {"warnings": []}
    with zipfile.ZipFile(tmp_path / "shared.zip", "w") as archive:
        for file in directory.rglob("*"):
            archive.write(file, file.relative_to(tmp_path))
    assert len(open_capture(tmp_path / "shared.zip").frames) >= expected["frames"]


@pytest.mark.parametrize("layout", WRITERS)
def test_corrupt_file_yields_frames_or_capture_error(copy_layout, layout, tmp_path):
    capture_path = copy_layout(layout, tmp_path / "scan")
    # One file per type, so that a pose list is corrupted as often as an image.
    file_by_type = {}
    for file in list_files(tmp_path / "scan"):
        file_type = file.parent, file.name.strip("0123456789_.-")[:4], file.suffix
        file_by_type.setdefault(file_type, file)

    @settings(max_examples=int(os.environ.get("FUNSCENE_DAMAGES", 8)))
    @given(
        st.sampled_from(list(file_by_type.values())),
        st.sampled_from(CORRUPTIONS),
        st.integers(0, 2**32),
    )
    def check_corruption(file, corruption, seed):
        original_data = file.read_bytes()
        corrupt_file(file, corruption, seed)
        try:
            with suppress(CaptureError):
                assert validate_path(capture_path, for_build=False).to_dict()["frames"]
        finally:
            file.write_bytes(original_data)

    check_corruption()


@pytest.mark.parametrize(
    ("layout", "pattern", "expected_message"),
    [
        ("record3d-r3d", "*.r3d", "truncated"),
        ("stray", "rgb.mp4", "rgb.mp4.*truncated"),
        ("scannetpp-lz4", "rgb.mkv", "rgb.mkv.*truncated"),
        ("scannetpp-lz4", "depth.bin", "depth.bin.*truncated"),
        ("scannet-sens", "*.sens", "truncated"),
        ("ros1-bag", "*.bag", "truncated"),
        ("ros2-mcap", "*.mcap", "truncated"),
    ],
)
def test_error_names_truncated_file(copy_layout, layout, pattern, expected_message, tmp_path):
    capture_path = copy_layout(layout, tmp_path / "scan")
    (file,) = (tmp_path / "scan").rglob(pattern)
    os.truncate(file, file.stat().st_size // 3)
    with pytest.raises(CaptureError, match=expected_message):
        validate_path(capture_path)


@pytest.mark.parametrize(
    ("layout", "pattern", "expected_message"),
    [
        ("3dscanner", "depth_*", "no depth"),
        ("polycam", "depth", "no depth directory"),
        ("stray", "odometry.csv", "no odometry.csv"),
        ("tum", "groundtruth.txt", "no groundtruth.txt"),
        ("arkitscenes", "*.traj", "no lowres_wide.traj"),
        ("open3d-log", "*.log", "no poses"),
        ("plain", "pose", "no pose"),
    ],
)
def test_error_names_missing_file(copy_layout, layout, pattern, expected_message, tmp_path):
    capture_path = copy_layout(layout, tmp_path / "scan")
    for path in list((tmp_path / "scan").rglob(pattern)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    with pytest.raises(CaptureError, match=expected_message):
        validate_path(capture_path)


def test_archive_members_are_not_extracted_to_their_paths(write_layout, tmp_path):
    _, written = write_layout("stray")
    with zipfile.ZipFile(tmp_path / "scan.zip", "w") as archive:
        for file in written.path.rglob("*"):
            archive.write(file, file.relative_to(written.path))
        for name in ("../escaped.txt", f"{tmp_path}/rooted.txt", "../rgb.mp4"):
            archive.writestr(name, "x")
    assert validate_path(tmp_path / "scan.zip").to_dict()["frames"] == written.frame_count
    assert [path.name for path in tmp_path.iterdir()] == ["scan.zip"]


def test_archive_over_compression_ratio_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("funscene.capture.tree.MAX_READ_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "zeros.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rgb.mp4", bytes(2**24))
    with pytest.raises(CaptureError, match="compression ratio over the limit"):
        open_capture(tmp_path / "zeros.zip")


def test_directory_with_two_captures_is_rejected(copy_layout, tmp_path):
    for layout in ("plain", "tum"):
        copy_layout(layout, tmp_path / layout)
    with pytest.raises(CaptureError, match="2 captures"):
        open_capture(tmp_path)


def test_rotated_phone_capture_builds_in_its_world_frame_and_omits_gps(
    write_layout, use_detector, tmp_path
):
    _, written = write_layout("3dscanner-sideways")
    detector = use_detector(raycast_room.ColorDetector(tolerance=25))
    scene = funscene.build(written.path, tmp_path / "scene")
    assert detector.calls[0][0][:2] == (1920, 1440)
    (lamp,) = (node for node in scene.nodes if node.label == "lamp")
    expected_center = (written.room_to_world @ [*raycast_room.BOXES["lamp"][1], 1])[:3]
    assert np.linalg.norm(expected_center - lamp.center) < 0.12
    assert any(GPS_LATITUDE.encode() in file.read_bytes() for file in written.path.glob("*.json"))
    assert not any(GPS_LATITUDE.encode() in data for data in read_scene_files(scene.path).values())


def test_recorder_round_trips_frames_and_rejects_invalid_pose(tmp_path):
    recorder = funscene.Recorder(tmp_path / "scan")
    for pose in raycast_room.create_camera_path():
        frame = raycast_room.render_frame(pose)
        recorder.add(frame.rgb, frame.depth_m, pose, raycast_room.INTRINSICS)
    with pytest.raises(CaptureError, match="tracking was lost"):
        recorder.add(frame.rgb, frame.depth_m, pose * np.nan, raycast_room.INTRINSICS)
    report = validate_path(recorder.path)
    assert report.to_dict()["frames"] == 12 and not report.problems + report.warnings
    assert np.abs(report.capture.frames[-1].load_frame().depth_m - frame.depth_m).max() < 0.001
