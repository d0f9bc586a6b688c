"""Validation and gravity alignment on real captures."""

import json
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation

from funscene.capture.frame_sampling import sample_uniformly
from funscene.capture.overrides import apply_capture_overrides
from funscene.capture.poses import FLIP_AXES
from funscene.capture.reader_registry import open_capture
from funscene.capture.recorder import Recorder
from funscene.capture.validation import validate_capture
from funscene.scene.progress import Progress
from funscene.scene.settings import CaptureOptions
from tests.support.environment import require_test_data

FRAME_COUNTS = {
    "3dmatch-lounge": 5,
    "3dscanner-chair": 6,
    "3dscanner-corridor": 49,
    "arkitscenes-kitchen": 165,
    "open3d-livingroom": 43,
    "redkitchen": 200,
    "tum-fr3-cabinet": 58,
}


def check_capture(capture):
    return validate_capture(capture, Progress(), for_build=False)


@cache
def load_downsampled_capture(name):
    """Open a capture with small, cached images, since it is validated many times."""

    def downsample_frame(source):
        stride = max(1, source.size_wh[0] // 256)
        size_wh = source.size_wh[0] // stride, source.size_wh[1] // stride
        return replace(
            source,
            lens=source.lens.scale_to_size(size_wh),
            read_rgb=cache(lambda: np.asarray(Image.fromarray(source.read_rgb()).resize(size_wh))),
            read_depth_m=cache(source.read_depth_m),
        )

    capture = open_capture(require_test_data(f"captures/{name}"))
    frames = capture.frames[:: 1 + FRAME_COUNTS[name] // 100]
    return replace(capture, frames=[downsample_frame(source) for source in frames])


@pytest.mark.parametrize("name", FRAME_COUNTS)
def test_capture_is_valid_and_up_is_recovered_after_random_rotation(name, tmp_path):
    path = require_test_data(f"captures/{name}")
    capture = open_capture(path)
    report = check_capture(capture)
    assert not report.problems and report.to_dict()["frames"] == FRAME_COUNTS[name]
    assert not any("blurred" in warning for warning in report.warnings)
    if capture.up is not None:
        expected_up = capture.up
    elif name == "redkitchen":
        expected_up = np.array(json.loads((path / "labels.json").read_text())["up"])
    else:
        expected_up = report.manhattan_frame.up

    transform = np.eye(4)
    transform[:3, :3] = Rotation.random(rng=FRAME_COUNTS[name]).as_matrix()
    recorder = Recorder(tmp_path / "rotated")
    for source in sample_uniformly(load_downsampled_capture(name).frames, 40):
        recorder.add(
            source.read_rgb(), source.read_depth_m(), transform @ source.pose, source.lens.matrix
        )
    rotated_report = check_capture(open_capture(recorder.path))
    assert not rotated_report.problems
    cosine = rotated_report.manhattan_frame.up @ transform[:3, :3] @ expected_up
    assert cosine > np.cos(np.radians(5))


def create_pose_fault(modify_pose):
    """Return a fault injector that applies `modify_pose` to the pose as it is stored."""

    def inject_fault(source, capture):
        axes = FLIP_AXES if capture.is_opengl else np.eye(4)
        return replace(source, pose=modify_pose(source.pose @ axes) @ axes)

    return inject_fault


def create_depth_scale_fault(factor):
    return lambda source, _: replace(source, read_depth_m=lambda: source.read_depth_m() * factor)


def inject_resolution_fault(source, _):
    width, height = source.size_wh
    doubled_lens = source.lens.scale_to_size((2 * width, 2 * height))
    return replace(source, lens=replace(doubled_lens, size_wh=(width, height)))


# By name: the injector, and a pattern of the expected problem.
FAULTS = {
    "inverted": (create_pose_fault(np.linalg.inv), r"inverted.*--invert-poses\.$"),
    "flipped": (
        create_pose_fault(lambda pose: pose @ FLIP_AXES),
        r"^The poses look as if.*OpenGL.*--flip-axes",
    ),
    "inverted-and-flipped": (
        create_pose_fault(lambda pose: np.linalg.inv(pose @ FLIP_AXES)),
        "--invert-poses.*--flip-axes",
    ),
    "depth-times-5": (create_depth_scale_fault(5), "Depth is off by a factor.*--depth-factor 0.2"),
    "depth-times-0.1": (
        create_depth_scale_fault(0.1),
        "Depth is off by a factor.*--depth-factor 10",
    ),
    "centimeters": (
        create_pose_fault(lambda pose: np.c_[pose[:, :3], pose[:, 3] * [100, 100, 100, 1]]),
        "--pose-factor 0.01",
    ),
    "resolution": (inject_resolution_fault, "another resolution.*--intrinsics-size"),
    "untracked": (create_pose_fault(lambda pose: np.eye(4)), "the poses do not"),
}


@pytest.mark.parametrize("fault_name", FAULTS)
@pytest.mark.parametrize("name", FRAME_COUNTS)
def test_injected_fault_is_diagnosed_and_suggested_options_correct_it(name, fault_name):
    inject_fault, expected_pattern = FAULTS[fault_name]
    capture = load_downsampled_capture(name)
    faulty_capture = replace(
        capture, frames=[inject_fault(source, capture) for source in capture.frames]
    )
    (problem,) = check_capture(faulty_capture).problems
    assert re.search(expected_pattern, problem), problem
    flags = re.findall(r"--([a-z-]+)(?: ([\d.x]*\d))?", problem)
    if flags and fault_name != "resolution":
        options = CaptureOptions(**{flag.replace("-", "_"): value or True for flag, value in flags})
        assert not check_capture(apply_capture_overrides(faulty_capture, options)).problems


@pytest.mark.parametrize("name", ["3dscanner-corridor", "redkitchen", "tum-fr3-cabinet"])
def test_stationary_camera_and_blur_produce_warnings(name):
    capture = open_capture(require_test_data(f"captures/{name}"))
    source = capture.frames[0]
    blur_filter = ImageFilter.GaussianBlur(source.size_wh[0] / 150)
    blurred_rgb = np.asarray(Image.fromarray(source.read_rgb()).filter(blur_filter))
    frames = [replace(source, name=str(index), read_rgb=lambda: blurred_rgb) for index in range(9)]
    report = check_capture(replace(capture, frames=frames))
    assert not report.problems
    assert re.search("too little motion.*too blurred", " ".join(report.warnings))
