"""Runs every Python code block of README.md and docs/*.md.

Each block runs in its own working directory, which contains the released scene as `scene` and the
ray-cast capture as `YOUR_SCAN`. Builds use the ray-cast room's color detector. A new block needs an
entry in RESULT_CHECKS.
"""

import csv
import re
import shutil
import textwrap
from pathlib import Path

import pytest

import funscene
from tests.support import raycast_room as room
from tests.support.environment import REPOSITORY_ROOT
from tests.support.released_scene import extract_released_scene

PYTHON_BLOCK_PATTERN = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
FRAME_COUNT = 12


def collect_examples():
    """Return a pytest parameter for each block: its path, and its source at its line numbers."""
    examples = []
    for path in [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]:
        text = path.read_text("utf-8")
        for number, match in enumerate(PYTHON_BLOCK_PATTERN.finditer(text), 1):
            source = "\n" * text.count("\n", 0, match.start(1)) + textwrap.dedent(match[1])
            examples.append(pytest.param(path, source, id=f"{path.name}-{number}"))
    return examples


def generate_frames():
    """Yield the (rgb, depth_m, camera_to_world) tuples that the examples call `my_frames()`."""
    for pose in room.create_camera_path(FRAME_COUNT):
        frame = room.render_frame(pose)
        yield frame.rgb, frame.depth_m, pose


def count_handles(scene):
    return sum(node.label == "handle" for node in scene.nodes)


def check_build_example(namespace, output):
    scene = namespace["scene"]
    assert any(span.name == "detect" for span in scene.trace()) and count_handles(scene) >= 3
    # The rebuild replays the released scene's edit log.
    assert "desk lamp" in {node.label for node in scene.nodes}
    assert namespace["answer"].text in output
    assert "'press'" in output and "'pull'" in output


def check_recorder_example(namespace, output):
    assert len(list(Path("scan/pose").iterdir())) == FRAME_COUNT
    assert count_handles(namespace["scene"]) == 4


def check_live_scan_example(namespace, output):
    scene = namespace["scan"].scene
    [switch] = [node for node in scene.nodes if node.label == "light switch"]
    assert count_handles(scene) == 4
    assert f"({switch.id})" in output


def check_follow_up_example(namespace, output):
    answer = namespace["answer"]
    assert answer.nodes[:2] == ["n2", "n8"]  # The second drawer's handle, and that drawer.
    assert answer.text in output


def check_export_example(namespace, output):
    with next(Path().glob("room*nodes.csv"), Path("room.csv")).open(encoding="utf-8-sig") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    assert set(rows) == {node.id for node in namespace["scene"].nodes}
    # In the frame "map", the floor is at z = 0, and the top handle is 0.79 m above it.
    assert float(rows["n1"]["z"]) == pytest.approx(0.79, abs=0.01)


def check_executor_example(namespace, output):
    report = namespace["report"]
    assert report.ok and report.text in output
    skills = ["navigate", "grasp", "pull", "release"]
    assert [line.split()[0] for line in output.splitlines()[: len(skills)]] == skills


# Each check applies to the blocks that contain its key.
RESULT_CHECKS = {
    'build("YOUR_SCAN"': check_build_example,
    "Recorder(": check_recorder_example,
    "LiveScan(": check_live_scan_example,
    "the one below it": check_follow_up_example,
    '"room.csv"': check_export_example,
    ".execute(": check_executor_example,
}
EXAMPLES = collect_examples()


def test_every_result_check_matches_an_example():
    sources = [example.values[1] for example in EXAMPLES]
    assert [key for key in RESULT_CHECKS if not any(key in source for source in sources)] == []


@pytest.mark.parametrize(("path", "source"), EXAMPLES)
def test_example_gives_documented_result(
    path, source, capture, use_detector, tmp_path, monkeypatch, capsys
):
    use_detector(room.ColorDetector(tolerance=25))  # The recorder stores JPEG images.
    shutil.copytree(capture, tmp_path / "YOUR_SCAN")
    scene = funscene.load(extract_released_scene(tmp_path / "scene"))
    # A rebuild would run the exemplar detector, a real model, for the scene's marked node.
    scene.undo(next(edit.id for edit in scene.edits() if edit.change == "mark"))
    monkeypatch.chdir(tmp_path)
    namespace = {
        "funscene": funscene,
        "scene": scene,
        "my_frames": generate_frames,
        "intrinsics": room.INTRINSICS,
        "input": lambda prompt: "y",
    }
    exec(compile(source, path, "exec"), namespace)

    output = capsys.readouterr().out
    checks = [check for key, check in RESULT_CHECKS.items() if key in source]
    assert checks, "The example ran, but RESULT_CHECKS has no entry for it."
    for check in checks:
        check(namespace, output)
