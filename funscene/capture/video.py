"""Random access to the frames of a video."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np

from funscene.capture.files import validate_image_size
from funscene.capture.tree import File
from funscene.scene.errors import FrameError

MAX_MISSING_FRAMES = 3  # an intact recording may have this many fewer video frames than poses


class VideoReader:
    """A thread-safe reader of an MP4, MOV or Matroska `file`.

    Raises `FrameError` if the video has too few of `expected_frame_count` frames.
    """

    def __init__(self, file: File, expected_frame_count: int) -> None:
        import av

        self._file = file
        self._lock = Lock()
        self._decoder: Iterator[Any] = iter(())
        self._last_index = -1  # of the frame that `_decoder` last returned; -1 if unknown
        with self._wrap_decode_errors():
            # An explicit format prevents FFmpeg from following a playlist to other files or URLs.
            container_format = "matroska" if file.suffix == ".mkv" else "mp4"
            self._container = av.open(str(file.disk_path.absolute()), format=container_format)
            self._stream = self._container.streams.video[0]
            validate_image_size(self._stream.codec_context.width, self._stream.codec_context.height)
            packets = sorted(
                (packet.pts, packet.is_keyframe)
                for packet in self._container.demux(self._stream)
                if packet.pts is not None
            )
        if len(packets) < expected_frame_count - MAX_MISSING_FRAMES:
            raise FrameError(
                f"{file.place} is truncated: it has {len(packets)} of {expected_frame_count} frames"
            )
        self._timestamps = [pts for pts, _ in packets]
        # For each frame, the index of the last keyframe at or before it.
        self._keyframe_indices = np.maximum.accumulate(
            [index if is_keyframe else 0 for index, (_, is_keyframe) in enumerate(packets)] or [0]
        )

    def __len__(self) -> int:
        return len(self._timestamps)

    def read_rgb(self, frame_index: int) -> np.ndarray:
        """Decode frame `frame_index`, in presentation order, to (H, W, 3) uint8."""
        with self._lock, self._wrap_decode_errors():
            keyframe_index = self._keyframe_indices[frame_index]
            if self._last_index < 0 or not keyframe_index - 1 <= self._last_index < frame_index:
                self._container.seek(self._timestamps[keyframe_index], stream=self._stream)
                self._decoder = self._container.decode(self._stream)
            self._last_index = -1  # forces a seek next time, if decoding fails
            timestamp = self._timestamps[frame_index]
            frame = next((frame for frame in self._decoder if frame.pts >= timestamp), None)
            if frame is None or frame.pts != timestamp:
                raise ValueError(f"frame {frame_index} is missing")
            self._last_index = frame_index
            return frame.to_ndarray(format="rgb24")

    @contextmanager
    def _wrap_decode_errors(self) -> Iterator[None]:
        import av

        with self._file.wrap_parse_errors("a video: it is truncated or damaged"):
            try:
                yield
            except av.FFmpegError as error:
                raise ValueError(error.strerror) from error
