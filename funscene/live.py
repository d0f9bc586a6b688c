"""Incremental scene building while a capture is still being recorded.

Frames are recorded as they arrive, and a background thread repeatedly builds the recording so far.
Each build keeps the previous build's keyframes, whose results are cached, so models run only on new
keyframes. Finishing the scan cancels the background build, so that the final one starts at once.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from funscene.api import Scene, build_scene
from funscene.capture.frame_sampling import MIN_FRAME_SAMPLES, PoseChangeFilter
from funscene.capture.incremental_state import IncrementalState
from funscene.capture.poses import validate_pose
from funscene.capture.recorder import Recorder
from funscene.memory.scene_directory import check_replaceable
from funscene.scene.errors import FunsceneError, RequestError
from funscene.scene.graph import SceneGraph
from funscene.scene.progress import Progress
from funscene.scene.schedule import BuildSchedule
from funscene.scene.settings import Settings, resolve_settings

NO_LLM_SETTINGS = {"llm": None, "base_url": None, "vlm": None, "vlm_base_url": None}


class _CancellableProgress(Progress):
    """Raises `CancelledError` in a build's next loop iteration once `cancel_event` is set."""

    def __init__(self, cancel_event: Event) -> None:
        self._cancel_event = cancel_event

    def track_items[Item](self, items: Sequence[Item], description: str) -> Iterable[Item]:
        for item in items:
            if self._cancel_event.is_set():
                raise CancelledError
            yield item


class LiveScan:
    """Records frames into the directory `recording`, and keeps the scene in `out` up to date.

    `settings` are those of `build`. A language model is used only in the final build, which runs
    on `finish` or on leaving the `with` block.
    """

    def __init__(self, recording: str | Path, out: str | Path, **settings: Any) -> None:
        self._settings = resolve_settings(**settings)
        self._output_directory = Path(out).expanduser()
        if BuildSchedule.from_settings(self._settings).searches_every_frame:
            raise RequestError("The paper preset is too slow for a live scan.")
        check_replaceable(self._output_directory)
        if Path(recording).expanduser().resolve().is_relative_to(self._output_directory.resolve()):
            raise RequestError(
                f"The recording directory {recording} must be outside the scene directory {out}."
            )
        self.scene: Scene | None = None  # None until a build has succeeded.
        self.problem: FunsceneError | None = None  # The latest build's error, if it failed.
        self._recorder = Recorder(recording)
        self._pose_filter = PoseChangeFilter()
        self._recorder_lock = Lock()
        self._incremental_state = IncrementalState()
        self._wake_event = Event()
        self._finish_event = Event()
        self._thread = Thread(target=self._run_build_loop, daemon=True)
        self._thread.start()

    def add(
        self, rgb: ArrayLike, depth: ArrayLike, camera_to_world: ArrayLike, intrinsics: ArrayLike
    ) -> bool:
        """Record a frame if the camera has moved to a new pose, and return whether it has.

        The parameters are those of `Recorder.add`. This does not block on a model.
        """
        with self._recorder_lock:
            if self._finish_event.is_set():
                raise RequestError("Cannot add a frame: this scan is finished.")
            pose = validate_pose(np.asarray(camera_to_world), "The pose")
            if not self._pose_filter.accept_pose(pose):
                return False
            self._recorder.add(rgb, depth, camera_to_world, intrinsics)
        if self._recorder.frame_count >= MIN_FRAME_SAMPLES:
            self._wake_event.set()
        return True

    @property
    def graph(self) -> SceneGraph:
        """The latest build's graph, or an empty one. Node ids may change between builds."""
        if self.scene is None:
            return SceneGraph(format_version=1, up=(0, 0, 1), nodes=[])
        return self.scene.graph

    def finish(self) -> Scene:
        """Build the scene from all frames. A recording that fails validation raises here."""
        self._stop_thread()
        self.scene = self._build_recording(self._settings, Progress())
        return self.scene

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None and not self._finish_event.is_set():
            self.finish()
        self._stop_thread()

    def _build_recording(self, settings: Settings, progress: Progress) -> Scene:
        return build_scene(
            self._recorder.path,
            self._output_directory,
            settings,
            progress,
            incremental_state=self._incremental_state,
        )

    def _stop_thread(self) -> None:
        with self._recorder_lock:
            self._finish_event.set()
        self._wake_event.set()
        self._thread.join()

    def _run_build_loop(self) -> None:
        settings = self._settings.model_copy(update=NO_LLM_SETTINGS)
        progress = _CancellableProgress(self._finish_event)
        while self._wake_event.wait():
            self._wake_event.clear()
            if self._finish_event.is_set():
                return
            try:
                self.scene = self._build_recording(settings, progress)
                self.problem = None
            except CancelledError:
                return
            except FunsceneError as error:  # A build with more frames may succeed.
                self.problem = error
