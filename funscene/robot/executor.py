"""The protocols that a robot implements. docs/robots.md has an example."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from funscene.scene.frame import Camera
from funscene.scene.graph import Quaternion, Vector
from funscene.scene.plan import PlanStep, Robot


@dataclass(frozen=True)
class Outcome:
    """The result of one step. Vectors are in the same frame as the step's."""

    ok: bool
    detail: str = ""  # The cause of a failure, which is shown to the user.
    direction: Vector | None = None  # After `probe`: the option along which the element moved.
    # After `pull`, `push` or `rotate`: the pose at which to grasp the element again, with the
    # conventions of `PlanStep.position` and `PlanStep.orientation`.
    position: Vector | None = None
    orientation: Quaternion | None = None


class Executor(Protocol):
    """Performs plan steps. `robot` gives the dimensions that plans are computed for."""

    robot: Robot

    def perform(self, step: PlanStep) -> Outcome:
        """Execute `step`, and block until it has ended."""
        ...

    def stop(self) -> None:
        """Release any grasp and retract. Called after a step fails or is interrupted."""
        ...


@runtime_checkable
class CameraProvider(Protocol):
    """An optional extension of `Executor`, used to observe the effect of a switch."""

    def look(self, target: Vector) -> tuple[Camera, np.ndarray]:
        """Return a camera and its (H, W, 3) uint8 RGB image, which must show the point `target`.

        The exposure must be the same in every call.
        """
        ...
