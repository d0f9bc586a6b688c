"""Run `funscene serve` in a subprocess."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def serve_scene(scene_directory: Path) -> Iterator[str]:
    """Serve `scene_directory` on a free port inside the `with` block, and yield the base URL."""
    command = [sys.executable, "-m", "funscene", "serve", str(scene_directory), "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
