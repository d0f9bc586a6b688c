"""The entry point of a batch: finds the captures, skips finished ones and builds the rest."""

import os
from contextlib import AbstractContextManager, closing
from pathlib import Path
from tempfile import NamedTemporaryFile

from funscene.app.batch.backend import Backend
from funscene.app.batch.captures import find_captures
from funscene.app.batch.job import BuildJob, BuildResult
from funscene.app.batch.local_backend import open_local_backend
from funscene.app.batch.ray_backend import open_ray_backend
from funscene.app.batch.scheduler import Scheduler
from funscene.memory.scene_directory import SCENE_MARKER_FILE
from funscene.models.presets import create_providers
from funscene.scene.errors import ProviderError, RequestError
from funscene.scene.progress import Progress
from funscene.scene.settings import Settings


def run_batch(
    root: Path,
    output_directory: Path,
    settings: Settings,
    address: str | None,
    worker_count: int | None,
    requests_per_minute: float | None,
    progress: Progress,
) -> list[BuildResult]:
    """Build each capture under `root` into a subdirectory of `output_directory`.

    The workers run on the Ray cluster at `address`, or on this machine if it is None. By default,
    `worker_count` follows from the available resources. `requests_per_minute` limits the LLM
    requests of all workers together. Returns one result for each capture, in path order.
    """
    root = _to_absolute_path(root)
    output_directory = _to_absolute_path(output_directory)
    settings = _make_model_paths_absolute(settings)
    if output_directory.is_file() or (output_directory / SCENE_MARKER_FILE).exists():
        raise RequestError(
            f"{output_directory} is a file or a scene. -o must name a parent directory for scenes."
        )
    jobs = [
        BuildJob.from_capture(capture, output_directory / name, settings)
        for name, capture in find_captures(root, output_directory, progress).items()
    ]
    results = {job.name: result for job in jobs if (result := job.find_cached_result())}
    if pending_jobs := [job for job in jobs if job.name not in results]:
        _validate_providers(settings, is_cluster=bool(address))
        with _open_backend(
            address, settings, len(pending_jobs), worker_count, requests_per_minute
        ) as backend:
            output_directory.mkdir(parents=True, exist_ok=True)
            # A directory with the same path on a node's local disk would not contain this file.
            with NamedTemporaryFile(dir=output_directory, prefix=".batch-") as sentinel_file:
                shared_paths = [root, Path(sentinel_file.name)]
                scheduler = Scheduler(backend, pending_jobs, shared_paths, progress)
                with closing(scheduler.run_jobs()) as completed_builds:
                    for result in completed_builds:
                        results[result.name] = result
                        progress.report_message(
                            f"{len(results)}/{len(jobs)} {result.name}: {result.status}"
                        )
    return [results[job.name] for job in jobs]


def _open_backend(
    address: str | None,
    settings: Settings,
    job_count: int,
    worker_count: int | None,
    requests_per_minute: float | None,
) -> AbstractContextManager[Backend]:
    if address:
        return open_ray_backend(address, settings, job_count, worker_count, requests_per_minute)
    return open_local_backend(settings, job_count, worker_count, requests_per_minute)


def _validate_providers(settings: Settings, is_cluster: bool) -> None:
    """Reject invalid LLM settings, such as a URL that contains a key, before workers get them."""
    if not settings.llm:
        return
    try:
        create_providers(settings)
    except ProviderError:
        if not is_cluster:  # A cluster's nodes have their own API keys.
            raise


def _to_absolute_path(path: str | Path) -> Path:
    """Do not resolve symlinks: their targets may differ between nodes."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def _make_model_paths_absolute(settings: Settings) -> Settings:
    """Return `settings` without relative paths: cluster workers have other working directories."""
    update: dict[str, object] = {
        "models": settings.models and _to_absolute_path(settings.models),
        "weights": settings.weights and _to_absolute_path(settings.weights),
    }
    for field, prefix in (("detector", ""), ("segmenter", ""), ("vlm", "transformers:")):
        value = getattr(settings, field)
        if value and value.startswith(prefix) and value not in ("local", "none"):
            path = _to_absolute_path(value.removeprefix(prefix))
            update[field] = f"{prefix}{path}" if path.exists() else value
    return settings.model_copy(update=update)
