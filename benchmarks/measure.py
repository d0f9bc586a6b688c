"""Measure the wall-clock time and peak memory of subprocesses."""

import os
import subprocess
import sys
from typing import NamedTuple

SAM_ENCODING_SCRIPT = """
import time, torch, transformers
from funscene.models.hub import locate_model
from funscene.models.presets import SAM
model = transformers.SamModel.from_pretrained(locate_model(SAM))
with torch.inference_mode():
    for _ in range(2):
        start_time = time.perf_counter()
        model.get_image_embeddings(torch.zeros(1, 3, 1024, 1024))
print(time.perf_counter() - start_time)
"""
# A child inherits its parent's peak RSS, so a small launcher process starts the measured one.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
result = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, capture_output=True, text=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(result.stderr if result.returncode else 0)
"""
# Limits torch's three CPU back ends to AVX2, so that the baseline means the same on newer CPUs.
AVX2_ENVIRONMENT = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
BYTES_PER_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Measurement(NamedTuple):
    """The cost of one run. Measurements are ordered by `seconds`."""

    seconds: float
    peak_memory_gb: float | None = None


def measure_sam_encoding() -> Measurement:
    """Time one warm SAM ViT-B encoding in float32 and AVX2, the baseline between machines."""
    command = [sys.executable, "-c", SAM_ENCODING_SCRIPT]
    environment = os.environ | AVX2_ENVIRONMENT
    output = subprocess.run(command, capture_output=True, check=True, env=environment).stdout
    return Measurement(float(output))


def measure_python(*arguments: object) -> Measurement:
    """Measure `python ARGUMENTS`. Raises `CalledProcessError` if it fails."""
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, sys.executable, *map(str, arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    seconds, max_rss = map(float, output.split())
    return Measurement(seconds, max_rss * BYTES_PER_MAXRSS_UNIT / 1e9)


def measure_command(*arguments: object) -> Measurement:
    """Measure `funscene ARGUMENTS`. Raises `CalledProcessError` if it fails."""
    return measure_python("-m", "funscene", *arguments)


def print_measurement(
    title: str,
    measurement: Measurement,
    baseline: Measurement | None = None,
    baseline_name: str = "",
) -> None:
    """Print one row for a subprocess's `measurement`, with its ratios to `baseline`, if any."""
    row = f"{title:<34}{measurement.seconds:7.2f} s {measurement.peak_memory_gb:5.2f} GB"
    if baseline is not None:
        row += f"  {measurement.seconds / baseline.seconds:5.2f} x {baseline_name}"
        if measurement.peak_memory_gb and baseline.peak_memory_gb:
            row += f", {measurement.peak_memory_gb / baseline.peak_memory_gb:.2f} x its memory"
    print(row, flush=True)
