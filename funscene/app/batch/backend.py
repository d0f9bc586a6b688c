"""The interface between the scheduler and whatever runs the worker processes."""

from concurrent.futures import Future
from pathlib import Path
from typing import Protocol

from funscene.app.batch.job import BuildJob, BuildResult


class WorkerHandle(Protocol):
    """A `BuildWorker` in another process. A future fails only if that process is lost."""

    def submit_validation(self, shared_paths: list[Path]) -> Future[str | None]:
        """Schedule `BuildWorker.find_setup_error(shared_paths)`."""

    def submit_build(self, job: BuildJob) -> Future[BuildResult]:
        """Schedule `BuildWorker.build_scene(job)`."""

    def stop(self) -> None:
        """End the process, aborting any call in progress, and release its resources."""


class Backend(Protocol):
    """A factory of workers. The scheduler runs at most `worker_count` of them at a time."""

    worker_count: int

    def start_worker(self) -> WorkerHandle:
        """Start a worker, without waiting until it is ready."""
