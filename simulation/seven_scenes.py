"""Render a MuJoCo model along a camera path, and write the frames in the 7-Scenes format."""

from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image

from funscene.sim.camera import INTRINSICS, RgbdCamera
from simulation.sensor import simulate_color_image, simulate_depth_image


def write_capture(
    output_directory: Path,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    poses: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Render a frame at each of `poses`, replacing any frames in `output_directory`.

    `poses` are 4x4 camera-to-world matrices, and `rng` supplies the sensor noise. Returns a
    (frames, geoms) array of the number of visible pixels of each geom.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    for stale_file in output_directory.glob("frame-*"):
        stale_file.unlink()
    np.savetxt(output_directory / "camera-intrinsics.txt", INTRINSICS, fmt="%.1f")
    pixel_counts = []
    with RgbdCamera(model, data) as camera:
        for index, pose in enumerate(poses):
            rendered = camera.render_image(pose)
            stem = output_directory / f"frame-{index:06d}"
            Image.fromarray(simulate_color_image(rendered, rng)).save(
                f"{stem}.color.jpg", quality=90, optimize=True
            )
            Image.fromarray(simulate_depth_image(rendered, rng)).save(f"{stem}.depth.png")
            np.savetxt(f"{stem}.pose.txt", pose, fmt="%.7f")
            pixel_counts.append(
                np.bincount(rendered.geom_ids[rendered.geom_ids >= 0], minlength=model.ngeom)
            )
    return np.array(pixel_counts)
