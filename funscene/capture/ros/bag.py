"""Sequential and random access to the messages of a ROS bag."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from funscene.capture.capture import MAX_FRAMES
from funscene.capture.tree import File, Folder
from funscene.scene.errors import CaptureError, FrameError, FunsceneError


class Bag:
    """One open recording, stored in `files` of `directory`. Several files must be its splits."""

    def __init__(self, directory: Folder, files: list[File]) -> None:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

        self.source_path = files[0].place if len(files) == 1 else directory.place
        self._lock = RLock()
        self._files = files  # an extracted copy is deleted when its `File` is garbage-collected
        is_rosbag2_directory = directory.path and directory.find_file("metadata.yaml")
        recording_names = {file.stem.rpartition("_")[0] or file.stem for file in files}
        if not is_rosbag2_directory and len(recording_names) > 1:
            raise CaptureError(
                f"{directory.place} contains {len(files)} bags. Name one, such as {files[0].name}."
            )
        with self.guard_read():
            if directory.path and is_rosbag2_directory:
                paths = [directory.path]
            else:
                paths = [_get_lowercase_suffix_path(file) for file in files]
            self._reader = AnyReader(paths, default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            self._reader.open()
            # The unqualified type name, such as "Image", of each topic that has messages.
            self.message_types = {
                connection.topic: connection.msgtype.rpartition("/")[2]
                for connection in self._reader.connections
                if connection.msgcount
            }

    @contextmanager
    def guard_read(self) -> Iterator[None]:
        """Hold the reader's lock, and re-raise any library exception as a `FrameError`."""
        try:
            with self._lock:
                yield
        except FunsceneError:
            raise
        except Exception as error:  # rosbags, SQLite and each decompressor have their own types
            raise FrameError(
                f"{self.source_path} is truncated or damaged ({str(error)[:200]})"
            ) from error

    def find_topics(self, *message_types: str) -> list[str]:
        """Return the topics whose unqualified type name is one of `message_types`."""
        return [topic for topic, name in self.message_types.items() if name in message_types]

    def iter_messages(
        self, topics: list[str], recorded_ns: int | None = None
    ) -> Iterator[tuple[str, Any]]:
        """Yield (topic, message) for `topics`; if `recorded_ns` is set, only at that bag time.

        Call this within `guard_read`.
        """
        for connection, _, data in self._iter_raw_messages(topics, recorded_ns):
            yield connection.topic, self._reader.deserialize(data, connection.msgtype)

    def read_first_message(self, topic: str) -> Any:
        """Return the earliest message on `topic`."""
        with self.guard_read():
            return next(self.iter_messages([topic]))[1]

    def index_streams(self, *topics: str) -> list[ImageStream]:
        """Index the timestamps of the image `topics` in one pass, without retaining any image."""
        # By topic: the bag time in nanoseconds for each header timestamp in seconds.
        bag_times_ns: dict[str, dict[float, int]] = {topic: {} for topic in topics}
        with self.guard_read():
            connections = self._get_connections(list(topics))
            if max(connection.msgcount for connection in connections) > MAX_FRAMES:
                raise CaptureError(
                    f"{self.source_path} is over the limit of {MAX_FRAMES:,} frames. Subsample it."
                )
            for connection, recorded_ns, data in self._iter_raw_messages(list(topics)):
                # The timestamp follows 4 bytes: the CDR header, or ROS 1's sequence number.
                byte_order = ">" if self._reader.is2 and not data[1] & 1 else "<"
                seconds, nanoseconds = struct.unpack_from(f"{byte_order}iI", data, 4)
                time_s = (seconds + nanoseconds / 1e9) or recorded_ns / 1e9  # 0 means unset
                bag_times_ns[connection.topic][time_s] = recorded_ns
        streams = []
        for topic, topic_times_ns in bag_times_ns.items():
            frame_id = normalize_frame_id(self.read_first_message(topic).header.frame_id)
            times_s = sorted(topic_times_ns)
            recorded_times_ns = [topic_times_ns[time_s] for time_s in times_s]
            streams.append(ImageStream(self, topic, frame_id, np.array(times_s), recorded_times_ns))
        return streams

    def _get_connections(self, topics: list[str]) -> list[Any]:
        return [connection for connection in self._reader.connections if connection.topic in topics]

    def _iter_raw_messages(
        self, topics: list[str], recorded_ns: int | None = None
    ) -> Iterator[tuple[Any, int, bytes]]:
        if connections := self._get_connections(topics):  # rosbags treats none as all
            stop_ns = None if recorded_ns is None else recorded_ns + 1
            yield from self._reader.messages(connections, recorded_ns, stop_ns)


@dataclass
class ImageStream:
    """The images on one topic, ordered by header timestamp."""

    bag: Bag
    topic: str
    frame_id: str
    times_s: np.ndarray  # (N,) header timestamps
    recorded_ns: list[int]  # the bag time of each message, by which it is retrieved

    def read_image(self, index: int, decode: Callable[[Any, str], np.ndarray]) -> np.ndarray:
        """Return `decode(message, description)` for the message at `index`."""
        time_s = self.times_s[index]
        with self.bag.guard_read():
            # Several messages may have the same bag time.
            entries = self.bag.iter_messages([self.topic], self.recorded_ns[index])
            _, message = min(entries, key=lambda entry: abs(get_timestamp_s(entry[1]) - time_s))
        return decode(message, f"{self.topic} at {time_s:.3f} s")


def get_timestamp_s(message: Any) -> float:
    """Return the header timestamp of `message` in seconds."""
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def normalize_frame_id(frame_id: str) -> str:
    """Remove the leading slash that ROS 1 allows in `frame_id`."""
    return frame_id.lstrip("/")


def _get_lowercase_suffix_path(file: File) -> Path:
    """Return a path to `file` with a lower-case suffix, from which rosbags infers the format."""
    if file.disk_path.suffix == file.suffix:
        return file.disk_path
    return file.create_symlink(f"bag{file.suffix}")
