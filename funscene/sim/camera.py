"""A pinhole camera that renders color, exact depth and geom ids from a MuJoCo model."""

from dataclasses import dataclass
from typing import Self

import mujoco
import numpy as np

IMAGE_WIDTH, IMAGE_HEIGHT = 640, 480
FOCAL_PX = 525.0
# OpenGL's optical axis passes through the image's center, which lies between four pixel centers.
INTRINSICS = np.array(
    [
        [FOCAL_PX, 0.0, (IMAGE_WIDTH - 1) / 2],
        [0.0, FOCAL_PX, (IMAGE_HEIGHT - 1) / 2],
        [0.0, 0.0, 1.0],
    ]
)
CAMERA_NAME = "handheld"
_OPENCV_TO_OPENGL = np.diag([1.0, -1.0, -1.0])


@dataclass(frozen=True)
class RenderedImage:
    """One noise-free rendering, as three pixel-aligned arrays."""

    color: np.ndarray  # (H, W, 3) uint8 RGB.
    depth: np.ndarray  # (H, W) meters along the camera's z axis.
    geom_ids: np.ndarray  # (H, W), and -1 where no geom is visible.


def add_camera(spec: mujoco.MjSpec) -> None:
    """Add the camera and the render settings that `RgbdCamera` requires to `spec`."""
    fovy = np.degrees(2 * np.arctan(IMAGE_HEIGHT / 2 / FOCAL_PX))
    spec.worldbody.add_camera(name=CAMERA_NAME, fovy=fovy)
    spec.visual.global_.offwidth, spec.visual.global_.offheight = IMAGE_WIDTH, IMAGE_HEIGHT
    # The clipping planes are multiples of the extent: 5 cm and 20 m.
    spec.stat.extent = 2.0
    spec.visual.map.znear, spec.visual.map.zfar = 0.025, 10.0


def backproject_depth(depth: np.ndarray) -> np.ndarray:
    """Return the (H, W, 3) camera-frame points of the (H, W) image `depth`, in meters."""
    rows, columns = np.indices(depth.shape)
    x = (columns - INTRINSICS[0, 2]) / FOCAL_PX
    y = (rows - INTRINSICS[1, 2]) / FOCAL_PX
    return np.stack([x * depth, y * depth, depth], axis=-1)


class RgbdCamera:
    """Renders the current state of `data` from any pose. Use it as a context manager."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._data = data
        self._camera_id = model.camera(CAMERA_NAME).id
        # Multisampling antialiases color, but would shift depth off the pixel centers and blend
        # ids across edges. It is fixed when a renderer is created, so two renderers are needed.
        model.vis.quality.offsamples = 0
        self._geometry_renderer = mujoco.Renderer(model, IMAGE_HEIGHT, IMAGE_WIDTH)
        model.vis.quality.offsamples = 4
        self._color_renderer = mujoco.Renderer(model, IMAGE_HEIGHT, IMAGE_WIDTH)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._color_renderer.close()
        self._geometry_renderer.close()

    def render_image(self, pose: np.ndarray) -> RenderedImage:
        """Render from `pose`, a (4, 4) camera-to-world matrix in OpenCV axes."""
        self._data.cam_xpos[self._camera_id] = pose[:3, 3]
        self._data.cam_xmat[self._camera_id] = (pose[:3, :3] @ _OPENCV_TO_OPENGL).ravel()
        for renderer in (self._color_renderer, self._geometry_renderer):
            renderer.update_scene(self._data, camera=self._camera_id)
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._geometry_renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self._geometry_renderer.enable_depth_rendering()
        depth = self._geometry_renderer.render()
        self._geometry_renderer.enable_segmentation_rendering()
        geom_ids = self._geometry_renderer.render()[..., 0]
        return RenderedImage(self._color_renderer.render(), depth, geom_ids)
