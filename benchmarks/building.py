"""Time `build`, `check` and `export`. Builds are also reported relative to a SAM ViT-B encoding."""

from pathlib import Path

from benchmarks.long_capture import write_long_capture
from benchmarks.measure import measure_command, measure_sam_encoding, print_measurement
from funscene.memory.trace import read_trace


def get_or_build_scene(capture_path: Path, temporary_directory: Path) -> Path:
    """Return the scene of `capture_path` in `temporary_directory`, and build it if it is absent."""
    scene_directory = temporary_directory / "scene"
    if not scene_directory.exists():
        measure_command("build", capture_path, "-o", scene_directory)
    return scene_directory


def run_benchmark(capture_path: Path, temporary_directory: Path) -> None:
    """Print the time and peak memory of each command on the 7-Scenes capture at `capture_path`."""
    scene_directory = temporary_directory / "scene"
    baseline = measure_sam_encoding()
    print(f"one SAM ViT-B encoding takes {baseline.seconds:.1f} s")

    first_build = measure_command("build", capture_path, "-o", scene_directory)
    print_measurement("first build", first_build, baseline, "an encoding")
    states = (span for span in read_trace(scene_directory / "trace.jsonl") if span.type == "state")
    print("  " + ", ".join(f"{state.name} {state.seconds:.1f} s" for state in states))
    cached_build = measure_command("build", capture_path, "-o", scene_directory)
    print_measurement("build again", cached_build, baseline, "an encoding")

    print_measurement("--help", measure_command("--help"))
    print_measurement("check", measure_command("check", capture_path))
    long_capture = write_long_capture(capture_path, temporary_directory / "long", pass_count=50)
    print_measurement("check, 50 times the frames", measure_command("check", long_capture))
    for file_name in ("room.html", "room.glb", "room.csv"):
        export = measure_command("export", scene_directory, "-o", temporary_directory / file_name)
        print_measurement(f"export {file_name}", export)
