"""Plans which images the detectors search, and with which prompts."""

from collections.abc import Sequence
from dataclasses import dataclass

from funscene.capture.frame_sampling import FrameSample
from funscene.ontology.categories import get_category
from funscene.perception.detection_prompts import (
    DetectionPrompt,
    get_default_prompts,
    get_prompt_roles,
)
from funscene.perception.fusion.track import Track
from funscene.perception.redetection import select_redetection_views
from funscene.perception.scan_frames import ScanFrames
from funscene.prompts.replies import MAX_LABEL_LENGTH, MAX_PARTS
from funscene.scene.geometry import OrientedBox
from funscene.scene.graph import Node
from funscene.visualization.crops import CropWindow

DEFAULT_PARTS = ("handle", "knob", "button")  # For an object whose category lists none.


@dataclass(frozen=True)
class Search:
    """One image to run the detectors on: a whole frame, or a crop of it around `region`."""

    sample: FrameSample
    prompts: Sequence[DetectionPrompt]
    crop: CropWindow | None = None
    # The 3D box that the crop shows. The crop lacks the context to detect anything outside it.
    region: OrientedBox | None = None


def plan_keyframe_searches(
    frames: ScanFrames,
    requested_prompts: Sequence[DetectionPrompt],
    user_prompts: Sequence[DetectionPrompt],
) -> list[Search]:
    """Return one search per keyframe.

    Empty `requested_prompts` stand for the whole ontology. `user_prompts` are always added.
    """
    prompts = [*(requested_prompts or get_default_prompts()), *user_prompts]
    return [Search(keyframe, prompts) for keyframe in frames.keyframes]


def plan_redetection_searches(
    frames: ScanFrames,
    node: Node,
    track: Track | None,
    requested_prompts: Sequence[DetectionPrompt],
    is_open_vocabulary: bool,
) -> list[Search]:
    """Return searches that verify an element `node`, or that find the parts of an object `node`.

    `track` is the node's track. The parts in `requested_prompts` replace the category's own.
    `is_open_vocabulary` says whether any detector accepts text queries.
    """
    prompts = [_create_redetection_prompt(node, requested_prompts)]
    is_truncated = node.kind == "element" and track is not None and track.truncation_mask.any()
    truncation_mask = track.truncation_mask if track and is_truncated else None
    views = select_redetection_views(frames, node, truncation_mask)
    if is_truncated and not is_open_vocabulary:
        # The element's parent was truncated too, and a crop would truncate it again.
        return [Search(sample, prompts) for sample, _ in views]
    return [Search(sample, prompts, crop, node.to_box()) for sample, crop in views]


def _create_redetection_prompt(
    node: Node, requested_prompts: Sequence[DetectionPrompt]
) -> DetectionPrompt:
    label = node.label[:MAX_LABEL_LENGTH]
    if node.kind == "element":
        return DetectionPrompt(object=label, parts=[label])
    roles = get_prompt_roles(requested_prompts)
    requested_parts = [name for name, role in roles.items() if role == "element"]
    parts = requested_parts or get_category(node.label, "object").parts or DEFAULT_PARTS
    return DetectionPrompt(object=label, parts=list(parts)[:MAX_PARTS])
