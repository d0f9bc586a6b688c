"""Random access to the frames of ScanNet++'s `depth.bin`.

It has three encodings: length-prefixed LZ4 blocks of uint16 millimetres, length-prefixed DEFLATE
blocks of float32 metres, or a single DEFLATE stream of float32 metres.
"""

import zlib
from threading import Lock
from typing import Any

import numpy as np

from funscene.capture.files import convert_depth_to_meters
from funscene.capture.tree import File

DEPTH_SHAPE = (192, 256)
FLOAT32_FRAME_BYTES = 4 * DEPTH_SHAPE[0] * DEPTH_SHAPE[1]
CHUNK_BYTES = 2**16
MAX_MISSING_FRAMES = 3
# In frames. A DEFLATE stream can be resumed only from a saved decompressor state.
CHECKPOINT_INTERVAL = 50
ERROR_DESCRIPTION = "depth: it is truncated or damaged"


class DepthBinReader:
    """A thread-safe reader of `file`.

    Raises `FrameError` if a block-encoded file has too few of `expected_frame_count` frames.
    """

    def __init__(self, file: File, expected_frame_count: int) -> None:
        self._file = file
        self._lock = Lock()
        self._blocks: list[tuple[int, int]] = []  # (offset, length); empty for a single stream
        # (decompressor, file offset) at every CHECKPOINT_INTERVAL-th frame of a single stream
        self._checkpoints: list[tuple[Any, int]] = [(zlib.decompressobj(-zlib.MAX_WBITS), 0)]
        file_size = file.disk_path.stat().st_size
        offset = 0
        while offset < file_size:
            length = int.from_bytes(file.read_range(offset, 4), "little")
            if not 0 < length < 2 * FLOAT32_FRAME_BYTES:
                break
            self._blocks.append((offset + 4, length))
            offset += 4 + length
        if len(self._blocks) < 2 and offset != file_size:
            self._blocks = []
        is_truncated = offset > file_size
        frame_count = len(self._blocks) - 1 if is_truncated else len(self._blocks)
        min_frame_count = expected_frame_count - MAX_MISSING_FRAMES
        with file.wrap_parse_errors(ERROR_DESCRIPTION):
            if self._blocks and (is_truncated or frame_count < min_frame_count):
                raise ValueError(f"it has {frame_count} of {expected_frame_count} frames")

    def read_depth_m(self, frame_index: int) -> np.ndarray:
        """Return the depth map (192, 256) of frame `frame_index`, in metres."""
        import lz4.block

        with self._lock, self._file.wrap_parse_errors(ERROR_DESCRIPTION):
            if not self._blocks:
                depth = np.frombuffer(self._read_stream_frame(frame_index), "<f4")
                return convert_depth_to_meters(depth.reshape(DEPTH_SHAPE))
            block = self._file.read_range(*self._blocks[frame_index])
            try:
                depth = np.frombuffer(lz4.block.decompress(block, FLOAT32_FRAME_BYTES // 2), "<u2")
            except lz4.block.LZ4BlockError:
                decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
                depth = np.frombuffer(decompressor.decompress(block, FLOAT32_FRAME_BYTES), "<f4")
            return convert_depth_to_meters(depth.reshape(DEPTH_SHAPE))

    def _read_stream_frame(self, frame_index: int) -> bytes:
        """Decompress from the last checkpoint up to `frame_index`, adding checkpoints."""
        checkpoint_index = min(frame_index // CHECKPOINT_INTERVAL, len(self._checkpoints) - 1)
        saved_decompressor, offset = self._checkpoints[checkpoint_index]
        decompressor = saved_decompressor.copy()
        for index in range(checkpoint_index * CHECKPOINT_INTERVAL, frame_index + 1):
            if index == len(self._checkpoints) * CHECKPOINT_INTERVAL:
                self._checkpoints.append((decompressor.copy(), offset))
            data = b""
            while len(data) < FLOAT32_FRAME_BYTES:
                if not (compressed := decompressor.unconsumed_tail):
                    compressed = self._file.read_range(offset, CHUNK_BYTES)
                    offset += len(compressed)
                chunk = decompressor.decompress(compressed, FLOAT32_FRAME_BYTES - len(data))
                if not chunk and (decompressor.eof or not compressed):
                    raise ValueError(f"it ends in frame {index}")
                data += chunk
        return data
