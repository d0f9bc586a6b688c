"""Builds a batch on two Ray nodes on loopback, kills a worker, and compares with single builds.

python -m benchmarks.batch_cluster [CAPTURES] [--local]

By default the captures are five slices of the demo scan and a broken one. It requires Linux.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil

from funscene.app.demo import DEMO_CAPTURE
from funscene.memory.scene_directory import (
    CACHE_DIRECTORY,
    GRAPH_FILE,
    JOURNAL_FILE,
    RESUME_DIRECTORY,
)
from tests.support.ray_cluster import start_loopback_cluster

FUNSCENE_COMMAND = [sys.executable, "-m", "funscene"]
SLICE_NAMES = [*(f"slice-{index}" for index in range(5)), "broken"]
FRAMES_PER_SLICE = 8


def write_slices(directory: Path) -> Path:
    """Split the demo scan into captures under `directory`. `broken` has empty depth files."""
    for slice_index, name in enumerate(SLICE_NAMES):
        (capture := directory / name).mkdir(parents=True)
        shutil.copy(DEMO_CAPTURE / "camera-intrinsics.txt", capture)
        first_frame = slice_index * FRAMES_PER_SLICE
        for frame_index in range(first_frame, first_frame + FRAMES_PER_SLICE):
            for path in DEMO_CAPTURE.glob(f"frame-{frame_index:06d}.*"):
                shutil.copy(path, capture)
    for path in (directory / "broken").glob("*.depth.png"):
        path.write_bytes(b"")
    return directory


def kill_one_worker(scenes_directory: Path, batch: subprocess.Popen[str]) -> str | None:
    """Kill the first worker of `batch` that runs detection, and return its scene's name."""
    journal_pattern = f"*/{CACHE_DIRECTORY}/{RESUME_DIRECTORY}/{JOURNAL_FILE}"
    while batch.poll() is None:
        for journal_path in scenes_directory.glob(journal_pattern):
            cache_directory = journal_path.parent.parent
            with suppress(OSError, psutil.NoSuchProcess):
                is_detecting = b'"detect"' in journal_path.read_bytes()
                if is_detecting and (worker := _find_lock_holder(cache_directory / "build.lock")):
                    worker.kill()
                    return cache_directory.parent.name
        time.sleep(0.1)
    return None


def _find_lock_holder(lock_path: Path) -> psutil.Process | None:
    """Search this process's descendants, which include all workers."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(file.path == str(lock_path.resolve()) for file in child.open_files()):
                return child
    return None


def compare_with_single_build(row: dict[str, Any], scenes_directory: Path, scratch: Path) -> bool:
    """Build the capture of the batch result `row` under `scratch`. Return whether graphs match."""
    single_directory = scratch / "single" / row["name"]
    arguments = ["build", row["capture"], "-o", str(single_directory)]
    subprocess.run(FUNSCENE_COMMAND + arguments, capture_output=True)
    expected, actual = (
        path.read_bytes() if path.exists() else None
        for path in (single_directory / GRAPH_FILE, scenes_directory / row["name"] / GRAPH_FILE)
    )
    print(
        f"{row['name']}: {row['status']}, attempts {row['attempts']}, nodes {row['nodes']},"
        f" edges {row['edges']}, {'equal' if actual == expected else 'DIFFERENT'}"
    )
    return actual == expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path, nargs="?")
    parser.add_argument("--local", action="store_true", help="use two local workers, not Ray")
    options = parser.parse_args()
    # The same as on the nodes: floating-point rounding depends on the number of threads.
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        captures_directory = options.captures or write_slices(Path(scratch, "captures"))
        scenes_directory = Path(scratch, "scenes")
        start_time = time.monotonic()
        with nullcontext() if options.local else start_loopback_cluster() as address:
            command = [*FUNSCENE_COMMAND, "batch", str(captures_directory), "--json"]
            command += ["-o", str(scenes_directory)]
            command += ["--address", address] if address else ["--workers", "2"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as batch:
                killed_scene = kill_one_worker(scenes_directory, batch)
                rows = json.loads(batch.communicate()[0])
        seconds = time.monotonic() - start_time
        print(f"The batch took {seconds:.0f} s. Killed the worker of: {killed_scene}")

        start_time = time.monotonic()
        matches = [compare_with_single_build(row, scenes_directory, Path(scratch)) for row in rows]
        print(f"The single builds took {time.monotonic() - start_time:.0f} s.")
    print(f"The graphs are {'equal' if all(matches) else 'NOT equal'}.")
    sys.exit(0 if all(matches) and killed_scene else 1)


if __name__ == "__main__":
    main()
