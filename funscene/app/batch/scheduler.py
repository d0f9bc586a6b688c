"""Dispatches build jobs to the workers of any backend, and retries the jobs of dead workers."""

from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from copy import replace
from pathlib import Path
from typing import Any

from funscene.app.batch.backend import Backend, WorkerHandle
from funscene.app.batch.job import BuildJob, BuildResult
from funscene.scene.progress import Progress

MAX_ATTEMPTS = 3  # For one job, and for starting one worker.
STARTUP_NOTICE_INTERVAL_S = 30


class Scheduler:
    """Runs `jobs` on `backend`, using only workers that can access all `shared_paths`.

    Each worker has one job at a time, so that its death is attributed to the correct capture.
    """

    def __init__(
        self,
        backend: Backend,
        jobs: Sequence[BuildJob],
        shared_paths: list[Path],
        progress: Progress,
    ) -> None:
        self._backend = backend
        self._shared_paths = shared_paths
        self._progress = progress
        self._pending_jobs = deque(jobs)
        self._attempt_counts: Counter[BuildJob] = Counter()
        # Each starting worker with its attempt number, and each busy worker with its job.
        self._startups: dict[Future[str | None], tuple[WorkerHandle, int]] = {}
        self._builds: dict[Future[BuildResult], tuple[WorkerHandle, BuildJob]] = {}
        self._last_setup_error = ""

    def run_jobs(self) -> Generator[BuildResult]:
        """Yield one result for each job, in completion order. Closing stops all workers."""
        self._progress.report_message(
            f"Captures to build: {len(self._pending_jobs)}. Workers: {self._backend.worker_count}."
        )
        try:
            for _ in range(self._backend.worker_count):
                self._start_worker()
            while self._builds or (self._pending_jobs and self._startups):
                futures: list[Future[Any]] = [*self._builds, *self._startups]
                completed, _ = wait(futures, STARTUP_NOTICE_INTERVAL_S, FIRST_COMPLETED)
                if not completed and not self._builds:
                    self._progress.report_message(
                        "Waiting for a worker to start. A cluster needs free resources for one."
                    )
                for future in completed:
                    if future in self._startups:
                        self._handle_startup(future)
                    elif result := self._handle_build(future):
                        yield result
            for job in self._pending_jobs:  # No usable worker remains.
                result = job.create_failure_result(self._last_setup_error)
                yield replace(result, attempts=self._attempt_counts[job])
        finally:
            for worker, _ in (*self._startups.values(), *self._builds.values()):
                worker.stop()

    def _start_worker(self, attempt: int = 1) -> None:
        worker = self._backend.start_worker()
        self._startups[worker.submit_validation(self._shared_paths)] = worker, attempt

    def _handle_startup(self, future: Future[str | None]) -> None:
        worker, attempt = self._startups.pop(future)
        error = future.exception()
        if error and attempt < MAX_ATTEMPTS:
            worker.stop()
            self._start_worker(attempt + 1)
        elif error:
            last_line = str(error).strip().rpartition("\n")[2]
            self._exclude_worker(
                worker,
                f"A worker failed to start: {last_line}\n"
                "On a cluster, every node needs this version of funscene.",
            )
        elif setup_error := future.result():
            self._exclude_worker(worker, setup_error)
        else:
            self._dispatch_next_job(worker)

    def _exclude_worker(self, worker: WorkerHandle, error_message: str) -> None:
        worker.stop()
        self._last_setup_error = error_message
        self._progress.report_message(f"{error_message} That worker is excluded.")

    def _dispatch_next_job(self, worker: WorkerHandle) -> None:
        # No worker is kept idle: if it died while idle, its next job would lose an attempt.
        if not self._pending_jobs:
            worker.stop()
            return
        job = self._pending_jobs.popleft()
        self._attempt_counts[job] += 1
        self._builds[worker.submit_build(job)] = worker, job

    def _handle_build(self, future: Future[BuildResult]) -> BuildResult | None:
        """Return the job's final result, or None if the job was queued for another attempt."""
        worker, job = self._builds.pop(future)
        attempt_count = self._attempt_counts[job]
        if future.exception() is None:
            self._dispatch_next_job(worker)
            return replace(future.result(), attempts=attempt_count)

        worker.stop()  # It may be alive but unreachable.
        result = None
        if attempt_count < MAX_ATTEMPTS:
            self._progress.report_message(f"{job.name}: its worker died. Another will resume it.")
            self._pending_jobs.append(job)
        else:
            cause = (
                f"Its worker died {MAX_ATTEMPTS} times. If memory ran out, use fewer --workers; "
                "otherwise run funscene build on it."
            )
            result = replace(job.create_failure_result(cause), attempts=attempt_count)
        if self._pending_jobs:
            self._start_worker()
        return result
