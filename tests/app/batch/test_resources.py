import os
import sys
from types import SimpleNamespace

import pytest

from funscene.app.batch import local_resources
from funscene.app.batch.local_backend import LocalBackend
from funscene.app.batch.resources import Resources, allocate_workers
from funscene.scene.settings import Settings

GB = 2**30


@pytest.mark.parametrize(
    ("nodes", "requested_count", "expected_count", "expected_cpus", "expected_gpus"),
    [
        ([Resources(16, 0, 64 * GB)], None, 8, 2, 0),
        ([Resources(16, 0, 7 * GB)], None, 3, 2, 0),
        ([Resources(1, 0, GB)] * 2 + [Resources(0, 0, GB)], None, 2, 1, 0),
        ([Resources(2, 0, 8 * GB)], 5, 5, 0.3333, 0),
        ([Resources(64, 0, 64 * GB)], None, 10, 2, 0),
        ([Resources(16, 2, 64 * GB), Resources(8)], None, 2, 2, 1),
        ([Resources(16, 2, 64 * GB)], 4, 4, 2, 0.5),
    ],
)
def test_allocation_fits_the_nodes(
    nodes, requested_count, expected_count, expected_cpus, expected_gpus
):
    worker_count, reservation = allocate_workers(nodes, 10, requested_count)
    assert worker_count == expected_count
    assert (reservation.cpus, reservation.gpus) == (expected_cpus, expected_gpus)


@pytest.mark.parametrize(
    ("files", "expected_cpus", "expected_memory_bytes"),
    [
        ({}, 16, 64 * GB),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 16, 64 * GB),
        ({"cpu.max": "450000 100000", "memory.max": GB}, 4, GB),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16, 64 * GB),
        ({"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000}, 1, 64 * GB),
        ({"memory/memory.limit_in_bytes": GB}, 16, GB),
        ({"memory.max": 8 * GB, "memory.stat": f"anon {5 * GB}\nfile {2 * GB}"}, 16, 3 * GB),
    ],
)
def test_cgroup_limits_are_applied(
    tmp_path, monkeypatch, files, expected_cpus, expected_memory_bytes
):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(local_resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 16)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    assert local_resources.count_available_cpus() == expected_cpus
    assert local_resources.get_available_memory_bytes() == expected_memory_bytes


def test_gpu_ids_follow_cuda_visible_devices(monkeypatch):
    fake_torch = SimpleNamespace(cuda=SimpleNamespace(device_count=lambda: 2))
    monkeypatch.setitem(sys.modules, "torch", fake_torch)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert local_resources.list_visible_gpus() == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5,-1")
    assert local_resources.list_visible_gpus() == ["3", "5"]


def test_local_workers_get_their_threads_and_the_least_used_gpu(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    backend = LocalBackend(Settings(), None, worker_count=2, thread_count=2, gpu_ids=["3", "5"])

    def read_assignment(worker):
        names = "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"
        return [worker._submit_call(os.getenv, name).result(timeout=120) for name in names]

    workers = [backend.start_worker(), backend.start_worker()]
    try:
        assert list(map(read_assignment, workers)) == [["2", "3"], ["2", "5"]]
        assert "OMP_NUM_THREADS" not in os.environ and "CUDA_VISIBLE_DEVICES" not in os.environ
        workers.pop().stop()
        monkeypatch.setenv("OMP_NUM_THREADS", "7")
        workers.append(backend.start_worker())
        assert read_assignment(workers[-1]) == ["7", "5"]
    finally:
        for worker in workers:
            worker.stop()
