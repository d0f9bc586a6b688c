"""Encodes RGB frames as an .mp4 or .gif file."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from funscene.scene.errors import RequestError

FRAME_RATE_HZ = 12


class VideoWriter:
    """Buffers frames in memory until `write_file` encodes them to `path`.

    The constructor validates `path`, so that an error is raised before the task runs, not after.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_gif = path.suffix.lower() == ".gif"
        self._frames: list[Image.Image] = []
        if path.suffix.lower() not in (".mp4", ".gif"):
            raise RequestError(f"Cannot write a video to {path}: its suffix must be .mp4 or .gif.")
        if not self._is_gif and find_spec("av") is None:
            raise RequestError("Writing an .mp4 requires PyAV. Run `pip install av`, or use .gif.")
        if not path.parent.is_dir():
            raise RequestError(f"Cannot write {path}: the directory {path.parent} does not exist.")

    def add_frame(self, rgb: np.ndarray, duration_s: float = 0.0) -> None:
        """Append the (H, W, 3) uint8 image `rgb` for `duration_s`, and for at least one frame."""
        self._frames += [Image.fromarray(rgb)] * max(1, round(duration_s * FRAME_RATE_HZ))

    def write_file(self) -> None:
        """Encode the buffered frames, or raise `RequestError`."""
        try:
            if self._is_gif:
                self._write_gif()
            else:
                self._write_mp4()
        except OSError as error:
            raise RequestError(f"Cannot write {self._path}: {error.strerror}.") from error

    def _write_gif(self) -> None:
        # With one palette and no dithering, each frame stores only the pixels that changed.
        samples = [np.asarray(frame) for frame in self._frames[:: 1 + len(self._frames) // 12]]
        palette = Image.fromarray(np.vstack(samples)).quantize(255)
        first, *rest = (
            frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in self._frames
        )
        first.save(
            self._path, save_all=True, append_images=rest, duration=1000 / FRAME_RATE_HZ, loop=0
        )

    def _write_mp4(self) -> None:
        import av

        with av.open(str(self._path), "w") as container:
            stream = container.add_stream("libx264", rate=FRAME_RATE_HZ)
            stream.width, stream.height = self._frames[0].size
            stream.pix_fmt = "yuv420p"
            for frame in self._frames:
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
            container.mux(stream.encode())
