"""Time first builds of one room, of ten times its frames, and of ten copies in one capture."""

from pathlib import Path

from benchmarks.long_capture import write_long_capture
from benchmarks.measure import measure_command, print_measurement
from funscene.memory.scene_directory import read_scene

# (name, passes per room, rooms). The first case is the baseline.
CASES = (("one room", 1, 1), ("ten times the frames", 10, 1), ("ten rooms", 1, 10))


def run_benchmark(capture_path: Path, temporary_directory: Path) -> None:
    """Print the build cost of each case, derived from the 7-Scenes capture at `capture_path`."""
    baseline = None
    for name, pass_count, room_count in CASES:
        long_capture = write_long_capture(
            capture_path, temporary_directory / name, pass_count, room_count
        )
        scene_directory = temporary_directory / f"{name} scene"
        measurement = measure_command("build", long_capture, "-o", scene_directory)
        node_count = len(read_scene(scene_directory).nodes)
        print_measurement(f"{name}, {node_count} nodes", measurement, baseline, "one room")
        if baseline is None:
            baseline = measurement
