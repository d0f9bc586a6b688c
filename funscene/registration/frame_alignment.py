"""Estimation of the rigid transform from a scene's frame to another, such as a robot's `map`."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from funscene.memory.named_frames import Alignment
from funscene.scene.edits import Anchor
from funscene.scene.errors import RequestError
from funscene.scene.graph import SceneGraph
from funscene.scene.plan import CAPTURE_FRAME

MAX_PAIR_ERROR_M = 0.1
# Minimum second singular value of the centered points. Below it they are treated as collinear.
MIN_SPREAD_M = 0.05
ANCHOR_COUNT = 12


def compute_alignment(
    graph: SceneGraph,
    read_scene_points: Callable[[], np.ndarray],
    frame_name: str,
    matrix: ArrayLike | None,
    pairs: ArrayLike | None,
    cloud: str | Path | ArrayLike | None,
) -> Alignment:
    """Return the alignment of `graph` to `frame_name`, anchored to its most confident nodes.

    Exactly one of `matrix`, `pairs` and `cloud` must be provided, as `Scene.align` describes.
    `read_scene_points` returns the scene's (N, 3) points, and is called only for `cloud`.
    """
    if frame_name == CAPTURE_FRAME or not re.fullmatch(
        r"[A-Za-z][\w/-]{0,63}", frame_name, re.ASCII
    ):
        raise RequestError(
            "A frame's name must be a letter followed by up to 63 letters, digits, '_', '/' or "
            f"'-', such as map, and must not be {CAPTURE_FRAME}."
        )
    if sum(argument is not None for argument in (matrix, pairs, cloud)) != 1:
        raise RequestError("Pass exactly one of a matrix, point pairs or a cloud.")
    error_m = None
    if matrix is not None:
        method = "matrix"
        scene_to_frame = _parse_rigid_matrix(_parse_numbers(matrix))
    elif pairs is not None:
        method = "pairs"
        scene_to_frame, error_m = _fit_point_pairs(_parse_numbers(pairs))
    else:
        from funscene.registration.cloud_registration import register_clouds

        assert cloud is not None
        method = "cloud"
        scene_to_frame, error_m = register_clouds(read_scene_points(), cloud)
    anchor_nodes = sorted(graph.nodes, key=lambda node: -(node.confidence or 0))[:ANCHOR_COUNT]
    return Alignment(
        matrix=scene_to_frame.tolist(),
        method=method,
        error_m=error_m,
        anchors=[Anchor.from_node(node) for node in anchor_nodes],
    )


def _parse_numbers(values: ArrayLike) -> np.ndarray:
    """Return `values` as a flat array of finite floats."""
    try:
        numbers = np.asarray(values, float).ravel()
    except (ValueError, TypeError) as error:
        raise RequestError(f"Expected rows of numbers: {error}") from error
    if not (np.abs(numbers) < 1e8).all():
        raise RequestError("Every number must be finite, with a magnitude under 100 million.")
    return numbers


def _parse_rigid_matrix(numbers: np.ndarray) -> np.ndarray:
    """Return the (4, 4) rigid transform whose first 3 or all 4 rows are `numbers`."""
    if len(numbers) not in (12, 16):
        raise RequestError(f"A matrix must have 4 rows of 4 numbers, not {len(numbers)} numbers.")
    if len(numbers) == 16 and not np.allclose(numbers[12:], [0, 0, 0, 1], atol=1e-4):
        raise RequestError("The matrix's last row must be 0 0 0 1. Is it transposed?")
    matrix = np.vstack([numbers[:12].reshape(3, 4), [0, 0, 0, 1]])
    left_vectors, singular_values, right_vectors = np.linalg.svd(matrix[:3, :3])
    if np.abs(singular_values - 1).max() > 0.02 or np.linalg.det(matrix[:3, :3]) < 0:
        raise RequestError(
            "The matrix scales or mirrors. It must be a rotation and a translation in metres."
        )
    # Project onto the nearest rotation, because a matrix entered by hand has few digits.
    matrix[:3, :3] = left_vectors @ right_vectors
    return matrix


def _fit_point_pairs(numbers: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the least-squares rigid transform (Kabsch algorithm) and its maximum residual.

    `numbers` is the flattened (N, 2, 3) array of source and target points, in meters.
    """
    from scipy.spatial.transform import Rotation

    if len(numbers) % 6 or len(numbers) < 18:
        raise RequestError(
            "Pass three or more pairs, each x y z in the scene and then in the named frame."
        )
    source_points, target_points = numbers.reshape(-1, 2, 3).transpose(1, 0, 2)
    centered_source = source_points - source_points.mean(0)
    centered_target = target_points - target_points.mean(0)
    spread_m = min(np.linalg.svdvals(points)[1] for points in (centered_source, centered_target))
    if spread_m < MIN_SPREAD_M:
        raise RequestError("The points lie on one line, so the rotation about it is undetermined.")
    rotation = Rotation.align_vectors(centered_target, centered_source)[0].as_matrix()
    error_m = float(np.linalg.norm(centered_source @ rotation.T - centered_target, axis=1).max())
    if error_m > MAX_PAIR_ERROR_M:
        raise RequestError(
            f"The pairs have a residual of {error_m:.2f} m, and the maximum is "
            f"{MAX_PAIR_ERROR_M} m. Check their order, and that both points are in metres."
        )
    matrix = np.eye(4)
    matrix[:3, :3] = rotation
    matrix[:3, 3] = target_points.mean(0) - rotation @ source_points.mean(0)
    return matrix, round(error_m, 4)
