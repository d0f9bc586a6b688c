"""The code that runs in a worker process. It reads API keys from its own environment."""

import socket
import time
from collections.abc import Callable
from pathlib import Path

import funscene
from funscene.app.batch.job import BuildJob, BuildResult
from funscene.models.presets import create_providers, keep_models_loaded
from funscene.scene.errors import FunsceneError
from funscene.scene.settings import Settings, resolve_models_directory


class BuildWorker:
    """Builds scenes with `settings`, one at a time, keeping the models loaded between builds.

    `wait_for_rate_limit`, if provided, is called before every LLM request of this process.
    """

    def __init__(
        self, settings: Settings, wait_for_rate_limit: Callable[[], object] | None
    ) -> None:
        models_directory = resolve_models_directory(settings.models)
        self._settings = settings.model_copy(update={"models": models_directory})
        keep_models_loaded()
        if wait_for_rate_limit:
            from funscene.models.remote_llm import RemoteLLM

            RemoteLLM.wait_for_rate_limit = staticmethod(wait_for_rate_limit)

    def find_setup_error(self, shared_paths: list[Path]) -> str | None:
        """Return an error message if this worker is unusable, and otherwise None.

        A worker that lacks one of `shared_paths` would fail every build, or write scenes to its
        node's local disk. It must also be able to create the LLM providers.
        """
        hostname = socket.gethostname()
        for path in shared_paths:
            if not path.exists():
                return (
                    f"The worker on {hostname} cannot access {path}. Captures and scenes must be "
                    "on shared storage, at the same path on every node."
                )
        try:
            if self._settings.llm:
                create_providers(self._settings)
        except FunsceneError as error:
            return f"On {hostname}: {error}"
        return None

    def build_scene(self, job: BuildJob) -> BuildResult:
        """Run `job`. An exception in the build is returned as a failed result."""
        start_time = time.monotonic()
        try:
            funscene.build(
                job.capture, job.scene_directory, inherit=False, **self._settings.model_dump()
            )
            job.write_fingerprint()
            return job.create_success_result("built", round(time.monotonic() - start_time, 1))
        except FunsceneError as error:
            cause = str(error)
        except Exception as error:  # An unexpected error in one capture must not end the batch.
            cause = f"{type(error).__name__}: {error}\nRun funscene build to see the traceback."
        return job.create_failure_result(cause, round(time.monotonic() - start_time, 1))
