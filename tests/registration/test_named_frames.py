"""Alignment of a scene with a robot's frame, and output in that frame."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from funscene.registration.frame_alignment import compute_alignment
from funscene.scene.errors import RequestError
from tests.support.processes import run_cli
from tests.support.recording_executor import RecordingExecutor

CAPTURE_TO_MAP = np.array([[0, -1, 0, 10], [1, 0, 0, -4], [0, 0, 1, 0.5], [0, 0, 0, 1]])


@given(st.integers(0, 10**6))
def test_three_point_pairs_recover_rigid_transform(shared_study, seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.random(rng=rng).as_matrix()
    translation = rng.uniform(-1e3, 1e3, 3)
    source_points = np.eye(3) * 2 + rng.uniform(-0.3, 0.3, (3, 3))
    pairs = np.stack([source_points, source_points @ rotation.T + translation], 1)
    matrix = np.array(compute_alignment(shared_study.graph, None, "map", None, pairs, None).matrix)
    assert matrix[:3] == pytest.approx(np.column_stack([rotation, translation]), abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"matrix": CAPTURE_TO_MAP.T}, "transposed"),
        ({"matrix": np.diag([1, -1, 1, 1])}, "mirrors"),
        ({"matrix": CAPTURE_TO_MAP * np.nan}, "finite"),
        ({"pairs": [[x, 0, 0] * 2 for x in range(3)]}, "one line"),
        ({"pairs": np.hstack([np.eye(3), 100 * np.eye(3)])}, "metres"),
        ({}, "exactly one"),
    ],
)
def test_align_rejects_invalid_transform(study, arguments, expected_message):
    with pytest.raises(RequestError, match=expected_message):
        study.align("map", **arguments)
    assert not (study.path / "frames.json").exists()


def test_answer_plan_rosbag_and_executor_use_named_frame(study, tmp_path):
    task = "Open the top drawer"
    matrix_path = tmp_path / "matrix.txt"
    rows = (",".join(map(str, row)) for row in CAPTURE_TO_MAP)
    matrix_path.write_text("\ufeff# to map\r\n" + "\r\n".join(rows))
    assert run_cli("align", study.path, "map", "--matrix", matrix_path).returncode == 0
    assert "[8.02, -4.00, 1.20] m in map" in study.ask(task, frame="map").text

    bag_path = tmp_path / "bag"
    result = run_cli("plan", study.path, task, "--frame", "map", "--json", "--rosbag", bag_path)
    pull = json.loads(result.stdout)["steps"][2]
    assert (pull["position"], pull["direction"]) == ([8.02, -4, 1.2], [1, 0, 0])

    with AnyReader([bag_path]) as bag:
        messages = [
            (connection.topic, bag.deserialize(data, connection.msgtype))
            for connection, _, data in bag.messages()
        ]
    poses = [message for topic, message in messages if topic == "/funscene/plan"]
    assert len(poses) == 4
    assert (poses[2].header.frame_id, poses[2].pose.position.x) == ("map", 8.02)
    markers = {marker.text: marker for marker in dict(messages)["/funscene/nodes"].markers}
    assert (markers["h0"].pose.position.x, markers["h0"].scale.x) == (8.02, 0.14)

    executor = RecordingExecutor()
    study.execute(task, executor, confirm=True, frame="map")
    assert executor.steps[2].position == (8.02, -4, 1.2)


def test_named_frame_is_rejected_after_scan_is_replaced(study, built):
    study.align("map", matrix=CAPTURE_TO_MAP)
    shutil.copyfile(built.path / "scene.json", study.path / "scene.json")
    with pytest.raises(RequestError, match="another scan"):
        study.plan("Open the top drawer", frame="map")
