"""Detects the cores, memory and GPUs that this process may use."""

import math
import os
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")


def count_available_cpus() -> int:
    """Return the number of cores, limited by the CPU affinity and a container's CPU quota."""
    cpu_count = os.process_cpu_count() or 1
    match _read_cgroup_limits("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota_us, period_us, *_] if quota_us < math.inf:
            return max(1, min(cpu_count, int(quota_us / period_us)))
    return cpu_count


def get_available_memory_bytes() -> float:
    """Return the available memory, limited by what a container's memory limit leaves."""
    limits = _read_cgroup_limits("memory.max", "memory/memory.limit_in_bytes")
    stat_paths = [CGROUP_ROOT / "memory.stat", CGROUP_ROOT / "memory/memory.stat"]
    lines = [
        line
        for path in stat_paths
        if os.access(path, os.R_OK)
        for line in path.read_text().splitlines()
    ]
    # Only anonymous memory counts as used, because the page cache can be reclaimed.
    used_bytes = sum(
        int(line.split()[1]) for line in lines if line.startswith(("anon ", "total_rss "))
    )
    return min([psutil.virtual_memory().available, *(limit - used_bytes for limit in limits)])


def list_visible_gpus() -> list[str]:
    """Return the id of each usable GPU, in the form that `CUDA_VISIBLE_DEVICES` takes."""
    import torch

    gpu_count = torch.cuda.device_count()
    if visible_devices := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return [gpu_id.strip() for gpu_id in visible_devices.split(",")][:gpu_count]
    return [str(index) for index in range(gpu_count)]


def _read_cgroup_limits(*file_names: str) -> list[float]:
    """Return the values in those of the cgroup v2 and v1 files that exist.

    "No limit" is `max` in v2 and `-1` in v1, and is returned as infinity.
    """
    paths = [CGROUP_ROOT / name for name in file_names]
    values = [
        value for path in paths if os.access(path, os.R_OK) for value in path.read_text().split()
    ]
    return [int(value) if value.isdecimal() else math.inf for value in values]
