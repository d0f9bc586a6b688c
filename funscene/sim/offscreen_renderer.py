"""Renders color images of the running simulation. No other part of the executor needs OpenGL."""

import importlib
import os
import sys
from typing import Any

import mujoco
import numpy as np

from funscene.scene.errors import RequestError
from funscene.scene.frame import Camera
from funscene.scene.geometry import normalize_vectors

VERTICAL_FOV_DEG = 50.0


class OffscreenRenderer:
    """Renders the current state of `data`. Raises `RequestError` if OpenGL is unavailable."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model = model
        self._data = data
        settings = model.vis.global_
        settings.fovy = VERTICAL_FOV_DEG
        try:
            self._gl_context = _create_gl_context(settings.offwidth, settings.offheight)
            self._gl_context.make_current()
            self._render_context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except Exception as error:  # Each OpenGL backend raises different exception types.
            raise RequestError(
                f"Cannot render the simulated kitchen without OpenGL ({error}).\n"
                "Install OSMesa (apt install libosmesa6) and set MUJOCO_GL=osmesa."
            ) from error
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._render_context)
        self._scene = mujoco.MjvScene(model, maxgeom=2000)
        # Without a GPU, shadows and reflections dominate the rendering time.
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

    def render_view(
        self, position: np.ndarray, target: np.ndarray, width: int, height: int
    ) -> tuple[Camera, np.ndarray]:
        """Return a camera at `position` aimed at `target`, and its (height, width, 3) RGB image.

        `position` and `target` are (3,) world points, in meters.
        """
        x, y, z = target - position
        azimuth, elevation = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
        right = np.array([np.sin(azimuth), -np.cos(azimuth), 0])
        forward = normalize_vectors(
            np.cos(elevation) * np.cross((0, 0, 1), right) + (0, 0, np.sin(elevation))
        )
        free_camera = mujoco.MjvCamera()
        free_camera.lookat = position + forward
        free_camera.distance = 1.0
        free_camera.azimuth, free_camera.elevation = np.degrees([azimuth, elevation])

        self._gl_context.make_current()
        category_mask = mujoco.mjtCatBit.mjCAT_ALL
        options = mujoco.MjvOption()
        mujoco.mjv_updateScene(
            self._model, self._data, options, None, free_camera, category_mask, self._scene
        )
        viewport = mujoco.MjrRect(0, 0, width, height)
        rgb = np.empty((height, width, 3), np.uint8)
        mujoco.mjr_render(viewport, self._scene, self._render_context)
        mujoco.mjr_readPixels(rgb, None, viewport, self._render_context)

        focal_px = height / 2 / np.tan(np.radians(VERTICAL_FOV_DEG / 2))
        intrinsics = [[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]]
        pose = np.eye(4)
        pose[:3] = np.column_stack([right, np.cross(forward, right), forward, position])
        return Camera(np.array(intrinsics), pose), rgb[::-1].copy()

    def close(self) -> None:
        """Free the rendering and OpenGL contexts."""
        self._gl_context.make_current()
        self._render_context.free()
        self._gl_context.free()


def _create_gl_context(width: int, height: int) -> Any:
    """Use OSMesa on headless Linux, because MuJoCo's default backend requires a display."""
    is_configured = any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY")))
    backend = "mujoco" if is_configured or sys.platform != "linux" else "mujoco.osmesa"
    return importlib.import_module(backend).GLContext(width, height)
