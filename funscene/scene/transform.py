"""Rigid transforms from the capture's coordinate frame to a named one."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from funscene.scene.geometry import matrix_to_quaternion, quaternion_to_matrix
from funscene.scene.graph import Node, round_vector
from funscene.scene.plan import CAPTURE_FRAME, PlanStep


@dataclass(frozen=True)
class Transform:
    """A rigid transform into the frame `name`. The default is the identity."""

    name: str = CAPTURE_FRAME
    matrix: np.ndarray = field(default_factory=lambda: np.eye(4))  # (4, 4)

    def compute_inverse(self) -> Transform:
        """Return the transform from the frame `name` back to the capture's frame."""
        return Transform(CAPTURE_FRAME, np.linalg.inv(self.matrix))

    def transform_point(self, point: ArrayLike) -> tuple[float, ...]:
        """Rotate and translate `point` (3,), in metres, and round it to 4 decimals."""
        return round_vector(self.matrix[:3, :3] @ np.asarray(point) + self.matrix[:3, 3])

    def transform_direction(self, vector: ArrayLike) -> tuple[float, ...]:
        """Rotate `vector` (3,), and round it to 4 decimals."""
        return round_vector(self.matrix[:3, :3] @ np.asarray(vector))

    def transform_orientation(self, quaternion_xyzw: ArrayLike) -> tuple[float, ...]:
        """Rotate the orientation `quaternion_xyzw` (4,), and round it to 6 decimals."""
        rotation = self.matrix[:3, :3] @ quaternion_to_matrix(quaternion_xyzw)
        return round_vector(matrix_to_quaternion(rotation), 6)

    def transform_step(self, step: PlanStep) -> PlanStep:
        """Return a copy of `step` with all its positions and directions transformed."""
        arc = step.arc and step.arc.model_copy(
            update={
                "axis": self.transform_direction(step.arc.axis),
                "origin": self.transform_point(step.arc.origin),
            }
        )
        options = [self.transform_direction(option) for option in step.options or []]
        update = {
            "position": self.transform_point(step.position),
            "orientation": self.transform_orientation(step.orientation),
            "direction": self.transform_direction(step.direction),
            "options": options or None,
            "stand": step.stand and self.transform_point(step.stand),
            "arc": arc,
        }
        return step.model_copy(update=update)

    def transform_node(self, node: Node) -> Node:
        """Return `node` with its box, normal and motion transformed, without modifying it."""
        if self.name == CAPTURE_FRAME:
            return node
        motion = node.motion and node.motion.model_copy(
            update={
                "axis": node.motion.axis and self.transform_direction(node.motion.axis),
                "origin": node.motion.origin and self.transform_point(node.motion.origin),
            }
        )
        update = {
            "center": self.transform_point(node.center),
            "rotation": self.transform_orientation(node.rotation or (0, 0, 0, 1)),
            "normal": node.normal and self.transform_direction(node.normal),
            "motion": motion,
        }
        return node.model_copy(update=update)
