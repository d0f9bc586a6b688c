"""Selection of the colour, depth and CameraInfo topics of one camera in a bag."""

import re
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from funscene.capture.ros.bag import Bag, normalize_frame_id
from funscene.scene.errors import CaptureError
from funscene.scene.settings import CaptureOptions

IGNORED_TOPIC_PATTERN = re.compile(
    r"infra|/ir(_\w+)?(/|$)|confidence|mask|debug|semantic|segment|thermal|disparity", re.IGNORECASE
)


@dataclass(frozen=True)
class Topics:
    """The image topics of one camera, and their CameraInfo topics."""

    color: str
    depth: str
    color_info: str | None
    depth_info: str | None  # None also if it would equal `color_info`


def select_topics(bag: Bag, options: CaptureOptions) -> Topics:
    """Select topics by encoding, name and frame id, unless `options` names them.

    Raises `CaptureError` if `bag` has no candidate, or has candidates from several cameras.
    """
    first_messages = {
        topic: bag.read_first_message(topic)
        for topic in bag.find_topics("Image", "CompressedImage")
    }
    encodings = {topic: _get_encoding(message) for topic, message in first_messages.items()}
    frame_ids = {topic: _get_frame_id(message) for topic, message in first_messages.items()}
    image_topics = [topic for topic in first_messages if not IGNORED_TOPIC_PATTERN.search(topic)]
    depth_topics = [topic for topic in image_topics if _is_depth_topic(topic, encodings[topic])]
    other_topics = [topic for topic in image_topics if topic not in depth_topics]
    color_topics = [
        topic for topic in other_topics if not encodings[topic].startswith(("mono", "8uc1"))
    ] or other_topics

    def select_topic(requested: str | None, candidates: list[str], modality: str, flag: str) -> str:
        if requested:
            if requested not in first_messages:
                raise CaptureError(
                    f"{bag.source_path} has no images on {requested}. "
                    f"Its image topics are: {', '.join(first_messages) or 'none'}."
                )
            return requested
        if not candidates:
            raise CaptureError(
                f"{bag.source_path} has no {modality} images. Its topics are: "
                f"{', '.join(bag.message_types) or 'none'}."
            )
        if len({frame_ids[topic] for topic in candidates}) > 1:
            raise CaptureError(
                f"{bag.source_path} has {modality} from several cameras. Choose "
                f"with {flag}: {', '.join(candidates)}"
            )
        # The candidates are variants of one stream: prefer rectified, then uncompressed.
        return min(
            candidates,
            key=lambda topic: ("rect" not in topic, bag.message_types[topic] != "Image", topic),
        )

    depth_frame_ids = {frame_ids[topic] for topic in depth_topics}
    rgbd_topics = [topic for topic in color_topics if frame_ids[topic] in depth_frame_ids]
    color_topic = select_topic(
        options.color_topic, rgbd_topics or color_topics, "colour", "--color-topic"
    )
    aligned_topics = [topic for topic in depth_topics if frame_ids[topic] == frame_ids[color_topic]]
    depth_candidates = aligned_topics or _filter_by_longest_prefix(color_topic, depth_topics)
    depth_topic = select_topic(options.depth_topic, depth_candidates, "depth", "--depth-topic")

    info_frame_ids = {
        topic: _get_frame_id(bag.read_first_message(topic))
        for topic in bag.find_topics("CameraInfo")
    }
    color_info = _find_info_topic(color_topic, frame_ids[color_topic], info_frame_ids)
    if color_info is None and len(info_frame_ids) == 1:
        (color_info,) = info_frame_ids
    depth_info = _find_info_topic(depth_topic, frame_ids[depth_topic], info_frame_ids)
    return Topics(
        color_topic, depth_topic, color_info, None if depth_info == color_info else depth_info
    )


def _find_info_topic(image_topic: str, frame_id: str, info_frame_ids: dict[str, str]) -> str | None:
    """Prefer a CameraInfo topic with the image's `frame_id`, then one in its namespace."""
    same_namespace = [
        topic
        for topic in info_frame_ids
        if image_topic.startswith(topic.rpartition("/")[0] + "/") and topic.count("/") > 1
    ]
    same_frame = [topic for topic in info_frame_ids if info_frame_ids[topic] == frame_id]
    same_both = [topic for topic in same_namespace if topic in same_frame]
    candidates = _filter_by_longest_prefix(image_topic, same_both or same_frame or same_namespace)
    return candidates[0] if candidates else None


def _filter_by_longest_prefix(topic: str, candidates: list[str]) -> list[str]:
    """Return the `candidates` that share the most leading path components with `topic`."""
    lengths = {
        candidate: len(commonprefix([topic.split("/"), candidate.split("/")]))
        for candidate in candidates
    }
    return [candidate for candidate in candidates if lengths[candidate] == max(lengths.values())]


def _is_depth_topic(topic: str, encoding: str) -> bool:
    return bool(
        re.search("16uc1|32fc1|depth", encoding)
        or ("depth" in topic.lower() and re.search("mono16|png", encoding))
    )


def _get_encoding(message: Any) -> str:
    return str(getattr(message, "encoding", None) or message.format).lower()


def _get_frame_id(message: Any) -> str:
    return normalize_frame_id(message.header.frame_id)
