"""Executes plans with a Franka arm, in the kitchen that the demo scan was rendered from."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from funscene.robot.executor import Outcome
from funscene.scene.frame import Camera
from funscene.scene.graph import Vector, round_vector
from funscene.scene.plan import PlanStep, Robot
from funscene.sim.control import MotionError
from funscene.sim.franka import Franka, configure_torque_control
from funscene.sim.lamps import update_lamps
from funscene.sim.model import DEFAULT_WIRING, build_kitchen, reset_kitchen
from funscene.sim.motions import MotionPrimitives
from funscene.sim.offscreen_renderer import OffscreenRenderer
from funscene.sim.video import FRAME_RATE_HZ, VideoWriter

REACH_M = 0.95  # From the shoulder to the fingertips, with the elbow just within its limit.
# Far enough behind the arm for a floor lamp to fit in the field of view.
ROBOT_CAMERA_POSITION = np.array([1.0, -1.7, 1.4])
ROBOT_CAMERA_SIZE_WH = (320, 240)
VIDEO_CAMERA_POSITION = np.array([0.95, -0.4, 1.75])
VIDEO_CAMERA_TARGET = np.array([-0.3, 0.0, 1.17])
VIDEO_SIZE_WH = (640, 480)
VIDEO_SPEEDUP = 3  # Relative to real time.


class KitchenArm:
    """An `Executor` and `CameraProvider`, in a kitchen whose switch i operates `wiring[i]`.

    If `video` is an .mp4 or .gif path, `close` writes a recording there. `model` and `data` are
    exposed so that an evaluation can read the ground truth.
    """

    def __init__(self, wiring: Sequence[str] = DEFAULT_WIRING, video: Path | None = None) -> None:
        self._video = VideoWriter(video) if video else None
        spec = build_kitchen(with_arm=True, wiring=wiring)
        configure_torque_control(spec)
        self.model = spec.compile()
        self.data = reset_kitchen(self.model)
        self._renderer: OffscreenRenderer | None = None
        self._next_frame_time_s = 0.0
        arm = Franka(self.model, self.data, on_step=self._record_frame_if_due)
        self._primitives = MotionPrimitives(arm)
        self._shoulder = arm.shoulder
        self.robot = Robot(
            shoulder=round_vector(arm.shoulder),
            reach_m=REACH_M,
            highest_m=arm.shoulder[2] + REACH_M,
        )
        self._record_frame_if_due()

    def perform(self, step: PlanStep) -> Outcome:
        """Simulate `step`, which is in the kitchen's world frame, until it ends."""
        if step.skill == "plug":
            return Outcome(False, "this arm has no plug to hold")
        distance_m = math.dist(step.position, self._shoulder)
        if step.skill in ("grasp", "press") and distance_m > REACH_M:
            return Outcome(False, f"it is {distance_m:.2f} m away; the arm reaches {REACH_M} m")
        if step.skill == "navigate":
            return Outcome(True)  # The base is fixed.
        try:
            return self._primitives.execute_step(step)
        except MotionError as error:
            return Outcome(False, str(error))

    def stop(self) -> None:
        """Release any grasp, and retract the arm."""
        self._primitives.retract_arm()

    def look(self, target: Vector) -> tuple[Camera, np.ndarray]:
        """Return the robot's camera aimed at the point `target`, and its (H, W, 3) RGB image."""
        camera, rgb = self._render_view(
            ROBOT_CAMERA_POSITION, np.array(target), ROBOT_CAMERA_SIZE_WH
        )
        if self._video:  # Show the image as an inset in the video's top right corner.
            frame = self._render_video_frame()
            inset = np.pad(rgb[::2, ::2], ((2, 2), (2, 2), (0, 0)))
            frame[: len(inset), -inset.shape[1] :] = inset
            self._video.add_frame(frame, duration_s=0.5)
        return camera, rgb

    def close(self) -> None:
        """Write the video, if one was requested, and free the OpenGL context."""
        try:
            if self._video:
                self._video.add_frame(self._render_video_frame(), duration_s=1.0)
                self._video.write_file()
        finally:
            if self._renderer:
                self._renderer.close()
            self._video = self._renderer = None

    def _record_frame_if_due(self) -> None:
        if self._video and self.data.time >= self._next_frame_time_s:
            self._next_frame_time_s += VIDEO_SPEEDUP / FRAME_RATE_HZ
            self._video.add_frame(self._render_video_frame())

    def _render_video_frame(self) -> np.ndarray:
        return self._render_view(VIDEO_CAMERA_POSITION, VIDEO_CAMERA_TARGET, VIDEO_SIZE_WH)[1]

    def _render_view(
        self, position: np.ndarray, target: np.ndarray, size_wh: tuple[int, int]
    ) -> tuple[Camera, np.ndarray]:
        if self._renderer is None:
            self._renderer = OffscreenRenderer(self.model, self.data)
        update_lamps(self.model, self.data)
        return self._renderer.render_view(position, target, *size_wh)
