"""Image tagging: asks a vision model for the objects in the keyframes, and an LLM for parts."""

import json
import re
from collections.abc import Sequence
from itertools import batched

import numpy as np
from PIL import Image

from funscene.memory.cached_llm import LLMClient
from funscene.perception.node_crops import can_use_contact_sheets
from funscene.perception.scan_frames import ScanFrames
from funscene.prompts.render import render_prompt
from funscene.prompts.replies import ObjectOperabilities, ObjectOperability, Tags
from funscene.scene.progress import Progress
from funscene.scene.schedule import BuildSchedule
from funscene.visualization.crops import create_contact_sheets, create_image_strip

THUMBNAIL_SIDE_PX = 490
MAX_TAGS = 120
MAX_WORDS_PER_TAG = 4  # In a plain-text reply, a longer phrase is prose and not a tag.


def tag_operable_objects(
    frames: ScanFrames, llm: LLMClient, schedule: BuildSchedule, progress: Progress
) -> list[ObjectOperability]:
    """Return the operable objects in the keyframes of `frames`, each with its part names.

    `schedule` sets how many keyframes are tagged, and how frames and tags are batched.
    """
    frame_names = frames.keyframe_names
    if schedule.max_tagged_frames is not None:
        indices = np.linspace(0, len(frame_names) - 1, schedule.max_tagged_frames).astype(int)
        frame_names = [frame_names[index] for index in np.unique(indices)]
    raw_tags = _request_tags(frames, frame_names, llm, schedule, progress)
    tags = list(dict.fromkeys(tag.strip().lower() for tag in raw_tags))[:MAX_TAGS]
    replies = [
        llm.complete_structured(
            render_prompt("operable", tags=json.dumps(batch)), ObjectOperabilities
        )
        for batch in batched(tags, schedule.tags_per_request or MAX_TAGS, strict=False)
    ]
    return [entry for reply in replies for entry in reply.objects if entry.operable]


def _request_tags(
    frames: ScanFrames,
    frame_names: Sequence[str],
    llm: LLMClient,
    schedule: BuildSchedule,
    progress: Progress,
) -> list[str]:
    def load_thumbnail(frame_name: str) -> Image.Image:
        image = Image.fromarray(frames.load_frame(frame_name).rgb)
        image.thumbnail((THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX))
        return image

    if can_use_contact_sheets(llm, schedule):
        strips = [
            create_image_strip(str(number), [load_thumbnail(frame_name)])
            for number, frame_name in enumerate(frame_names, 1)
        ]
        sheets = create_contact_sheets(strips)
        return llm.complete_structured(render_prompt("tags"), Tags, sheets).tags
    tags: list[str] = []
    for frame_name in progress.track_items(frame_names, "Tagging"):
        images = [load_thumbnail(frame_name)]
        if llm.vision.supports_contact_sheets:
            tags += llm.complete_structured(render_prompt("tags"), Tags, images).tags
        else:
            phrases = re.split(r"[,.\n]", llm.complete_text(render_prompt("tags_plain"), images))
            tags += [phrase for phrase in phrases if 0 < len(phrase.split()) <= MAX_WORDS_PER_TAG]
    return tags
