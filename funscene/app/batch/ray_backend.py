"""Runs the workers as actors on an existing Ray cluster. It never starts a Ray node.

Ray is imported inside the functions, because it reads its environment variables on import.
"""

import logging
import os
import re
import socket
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from funscene.app.batch.job import BuildJob, BuildResult
from funscene.app.batch.rate_limiter import RateLimiter
from funscene.app.batch.resources import Resources, allocate_workers
from funscene.app.batch.worker import BuildWorker
from funscene.scene.errors import RequestError
from funscene.scene.settings import Settings

CONNECT_TIMEOUT_S = 5
# Despite its name, this variable keeps Ray on 127.0.0.1 on Linux too.
LOOPBACK_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def open_ray_backend(
    address: str,
    settings: Settings,
    job_count: int,
    requested_worker_count: int | None,
    requests_per_minute: float | None,
) -> Generator[RayBackend]:
    """Connect to the cluster at `address` (HOST:PORT), and yield a backend sized for its nodes."""
    if find_spec("ray") is None:
        raise RequestError(
            "--address requires Ray. In funscene's directory, run: pip install '.[batch]'"
        )
    host, port = _parse_address(address)
    _check_reachable(host, port)
    if host in ("localhost", "127.0.0.1", "::1"):
        # Otherwise Ray substitutes this machine's external IP address.
        os.environ.update(LOOPBACK_ENVIRONMENT)
    os.environ.pop("RAY_ADDRESS", None)
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # It would upload the working directory.
    import ray

    # Ray prints a report for each dead worker to standard output, which is reserved for the
    # results. Its log files contain the same reports.
    with open(os.devnull, "w") as null_file, redirect_stdout(null_file), ExitStack() as stack:
        stack.callback(ray.shutdown, wait_for_processes=True)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise RequestError(f"Cannot join the Ray cluster at {address}: {error}") from error
        yield RayBackend(settings, job_count, requested_worker_count, requests_per_minute)


class RayBackend:
    """Spreads `BuildWorker` actors over the nodes of the connected cluster."""

    def __init__(
        self,
        settings: Settings,
        job_count: int,
        requested_worker_count: int | None,
        requests_per_minute: float | None,
    ) -> None:
        import ray

        node_totals = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        nodes = [
            Resources(totals.get("CPU", 0), totals.get("GPU", 0), totals.get("memory", 0))
            for totals in node_totals
        ]
        self.worker_count, reservation = allocate_workers(nodes, job_count, requested_worker_count)
        self._settings = settings
        self._actor_class: Any = ray.remote(
            scheduling_strategy="SPREAD",
            num_cpus=reservation.cpus,
            num_gpus=reservation.gpus,
            memory=reservation.memory_bytes,
        )(BuildWorker)
        self._wait_for_rate_limit = None
        if requests_per_minute:
            # Restarted without limit, because every worker depends on it.
            limiter_class: Any = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(
                RateLimiter
            )
            limiter = limiter_class.remote(requests_per_minute)
            self._wait_for_rate_limit = partial(_acquire_remote_limiter, limiter)

    def start_worker(self) -> RayWorkerHandle:
        """Create an actor. It stays pending until a node has the resources for it."""
        return RayWorkerHandle(self._actor_class.remote(self._settings, self._wait_for_rate_limit))


class RayWorkerHandle:
    """Adapts the handle of a `BuildWorker` actor to `concurrent.futures`."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def submit_validation(self, shared_paths: list[Path]) -> Future[str | None]:
        """Schedule `BuildWorker.find_setup_error(shared_paths)`."""
        return self._actor.find_setup_error.remote(shared_paths).future()

    def submit_build(self, job: BuildJob) -> Future[BuildResult]:
        """Schedule `BuildWorker.build_scene(job)`."""
        return self._actor.build_scene.remote(job).future()

    def stop(self) -> None:
        """Kill the actor."""
        import ray

        ray.kill(self._actor)


def _acquire_remote_limiter(limiter: Any) -> None:
    import ray

    ray.get(limiter.acquire.remote())


def _parse_address(address: str) -> tuple[str, int]:
    """Accept only HOST:PORT. Given `local`, `ray.init` would start a new cluster."""
    match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise RequestError("--address must be HOST:PORT, as `ray start --head` prints it.")
    return match[1] or match[2], int(match[3])


def _check_reachable(host: str, port: int) -> None:
    """Fail within `CONNECT_TIMEOUT_S`. Ray retries an unreachable address for many minutes."""
    try:
        socket.create_connection((host, port), CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        raise RequestError(
            f"Cannot connect to {host}, port {port}: {error}. "
            "Check that the Ray cluster is running."
        ) from error
