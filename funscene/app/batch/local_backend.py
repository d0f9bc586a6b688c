"""Runs the workers in `concurrent.futures` process pools on this machine."""

import multiprocessing
import os
import signal
from collections import Counter
from collections.abc import Callable, Generator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from multiprocessing.managers import BaseManager
from pathlib import Path
from threading import Thread
from typing import Any

from funscene.app.batch.job import BuildJob, BuildResult
from funscene.app.batch.local_resources import (
    count_available_cpus,
    get_available_memory_bytes,
    list_visible_gpus,
)
from funscene.app.batch.rate_limiter import RateLimiter
from funscene.app.batch.resources import Resources, allocate_workers
from funscene.app.batch.worker import BuildWorker
from funscene.scene.settings import Settings

# Unlike a forked process, a spawned one reads its own thread and GPU environment variables.
SPAWN_CONTEXT = multiprocessing.get_context("spawn")
STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2

_build_worker: BuildWorker  # Set in each worker process by `_initialize_worker_process`.


class _RateLimiterManager(BaseManager):
    RateLimiter: Callable[[float], RateLimiter]


_RateLimiterManager.register("RateLimiter", RateLimiter)


@contextmanager
def open_local_backend(
    settings: Settings,
    job_count: int,
    requested_worker_count: int | None,
    requests_per_minute: float | None,
) -> Generator[LocalBackend]:
    """Yield a backend sized for this machine, and host its rate limiter until the block exits."""
    gpu_ids = list_visible_gpus()
    node = Resources(count_available_cpus(), len(gpu_ids), get_available_memory_bytes())
    worker_count, reservation = allocate_workers([node], job_count, requested_worker_count)
    with ExitStack() as stack:
        wait_for_rate_limit = None
        if requests_per_minute:
            manager = _RateLimiterManager(ctx=SPAWN_CONTEXT)
            manager.start(initializer=_exit_with_parent)
            stack.callback(manager.shutdown)
            wait_for_rate_limit = manager.RateLimiter(requests_per_minute).acquire
        thread_count = max(1, int(reservation.cpus))
        yield LocalBackend(settings, wait_for_rate_limit, worker_count, thread_count, gpu_ids)


class LocalBackend:
    """Starts workers with `thread_count` threads each, on the least used of `gpu_ids`."""

    def __init__(
        self,
        settings: Settings,
        wait_for_rate_limit: Callable[[], object] | None,
        worker_count: int,
        thread_count: int,
        gpu_ids: list[str],
    ) -> None:
        self.worker_count = worker_count
        self._settings = settings
        self._wait_for_rate_limit = wait_for_rate_limit
        self._thread_count = thread_count
        self._gpu_ids = gpu_ids
        self._workers: list[LocalWorkerHandle] = []

    def start_worker(self) -> LocalWorkerHandle:
        """Start a worker process. The user's `OMP_NUM_THREADS` overrides the thread count."""
        thread_count = os.environ.get("OMP_NUM_THREADS") or str(self._thread_count)
        environment = {"OMP_NUM_THREADS": thread_count}
        if self._gpu_ids:
            workers_per_gpu = Counter(
                worker.environment["CUDA_VISIBLE_DEVICES"]
                for worker in self._workers
                if not worker.is_stopped
            )
            least_used_gpu = min(self._gpu_ids, key=lambda gpu_id: workers_per_gpu[gpu_id])
            environment["CUDA_VISIBLE_DEVICES"] = least_used_gpu
        worker = LocalWorkerHandle(self._settings, self._wait_for_rate_limit, environment)
        self._workers.append(worker)
        return worker


class LocalWorkerHandle:
    """A process pool of size one, whose process has the variables in `environment` set.

    The death of one process fails every call in its pool. A pool for each worker confines the
    failure to the capture that caused it.
    """

    def __init__(
        self,
        settings: Settings,
        wait_for_rate_limit: Callable[[], object] | None,
        environment: dict[str, str],
    ) -> None:
        self.environment = environment
        self.is_stopped = False
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            mp_context=SPAWN_CONTEXT,
            initializer=_initialize_worker_process,
            initargs=(settings, wait_for_rate_limit),
        )
        with _override_inherited_state(environment):  # The first call spawns the process.
            self._latest_call: Future[Any] = self._executor.submit(os.getpid)

    def submit_validation(self, shared_paths: list[Path]) -> Future[str | None]:
        """Schedule `BuildWorker.find_setup_error(shared_paths)`."""
        return self._submit_call(_find_setup_error, shared_paths)

    def submit_build(self, job: BuildJob) -> Future[BuildResult]:
        """Schedule `BuildWorker.build_scene(job)`."""
        return self._submit_call(_build_scene, job)

    def stop(self) -> None:
        """Kill the process if it is busy, and otherwise let it exit normally."""
        self.is_stopped = True
        if self._latest_call.done():
            self._executor.shutdown(wait=False)
        else:
            self._executor.kill_workers()

    def _submit_call[Argument, Result](
        self, function: Callable[[Argument], Result], argument: Argument
    ) -> Future[Result]:
        try:
            self._latest_call = self._executor.submit(function, argument)
        except BrokenProcessPool as error:  # The process died between two calls.
            self._latest_call = Future()
            self._latest_call.set_exception(error)
        return self._latest_call


@contextmanager
def _override_inherited_state(environment: dict[str, str]) -> Generator[None]:
    """Make a process spawned in this block inherit `environment` and ignore SIGINT.

    A pool's initializer would be too late for both: unpickling it already imports NumPy, which
    reads the thread count. Ctrl-C reaches the whole process group, and only the parent handles it.
    """
    previous_values = {name: os.environ.get(name) for name in environment}
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(environment)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        signal.signal(signal.SIGINT, previous_handler)


# The functions below run in the child processes.


def _exit_with_parent() -> None:
    """Exit when the parent does, so that killing the parent leaves no orphan process."""

    def wait_and_exit() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    Thread(target=wait_and_exit, daemon=True).start()


def _initialize_worker_process(
    settings: Settings, wait_for_rate_limit: Callable[[], object] | None
) -> None:
    global _build_worker
    _exit_with_parent()
    os.dup2(STDERR_DESCRIPTOR, STDOUT_DESCRIPTOR)  # Standard output is reserved for the results.
    _build_worker = BuildWorker(settings, wait_for_rate_limit)


def _find_setup_error(shared_paths: list[Path]) -> str | None:
    return _build_worker.find_setup_error(shared_paths)


def _build_scene(job: BuildJob) -> BuildResult:
    return _build_worker.build_scene(job)
