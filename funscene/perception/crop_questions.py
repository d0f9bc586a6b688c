"""Visual question answering on crops of single nodes or of element-object pairs."""

import json
from collections.abc import Mapping, Sequence
from itertools import batched

from PIL import Image

from funscene.memory.cached_llm import LLMClient, describe_missing_ids
from funscene.perception.node_crops import (
    CLOSE_CROP_SCALE,
    WIDE_CROP_SCALE,
    can_use_contact_sheets,
    render_node_crop,
)
from funscene.perception.scan_frames import FrameLoader
from funscene.prompts.render import render_prompt
from funscene.prompts.replies import CropAnswers
from funscene.scene.graph import Node
from funscene.scene.schedule import BuildSchedule
from funscene.visualization.crops import create_contact_sheets, create_image_strip

CROP_SIDE_PX = 360
SUBJECTS_PER_REQUEST = 12

type Subjects = Mapping[str, Sequence[Node]]  # One node or a pair, by a key such as "n1+n4".


def answer_crop_question(
    question: str,
    subjects: Subjects,
    load_frame: FrameLoader,
    llm: LLMClient,
    schedule: BuildSchedule,
) -> dict[str, str]:
    """Return the vision model's answer to `question` for each of `subjects`, by the same key."""
    answers: dict[str, str] = {}
    if can_use_contact_sheets(llm, schedule):
        for batch in batched(subjects.items(), SUBJECTS_PER_REQUEST, strict=False):
            answers |= _answer_batch(question, dict(batch), load_frame, llm)
        return answers
    for key, nodes in subjects.items():
        prompt = render_prompt("view_plain", subject=_join_labels(nodes), question=question)
        strip = _render_subject(key, nodes, load_frame)
        answers[key] = llm.complete_text(prompt, [strip], [node.id for node in nodes])
    return answers


def _answer_batch(
    question: str, subjects: Subjects, load_frame: FrameLoader, llm: LLMClient
) -> dict[str, str]:
    def find_missing_answers(reply: CropAnswers) -> str | None:
        return describe_missing_ids(list(subjects), [answer.id for answer in reply.answers])

    labels = {key: _join_labels(nodes) for key, nodes in subjects.items()}
    strips = [_render_subject(key, nodes, load_frame) for key, nodes in subjects.items()]
    reply = llm.complete_structured(
        render_prompt("view_sheet", subjects=json.dumps(labels), question=question),
        CropAnswers,
        create_contact_sheets(strips),
        [node.id for nodes in subjects.values() for node in nodes],
        find_missing_answers,
    )
    return {answer.id: answer.answer for answer in reply.answers if answer.id in subjects}


def _render_subject(title: str, nodes: Sequence[Node], load_frame: FrameLoader) -> Image.Image:
    """Return a strip with a close and a wide crop of one node, or with a wide crop of each."""
    if len(nodes) == 1:
        [node] = nodes
        specs = [(node, 0, CLOSE_CROP_SCALE[node.kind]), (node, 1, WIDE_CROP_SCALE[node.kind])]
    else:
        specs = [(node, 0, WIDE_CROP_SCALE[node.kind]) for node in nodes]
    crops = [
        render_node_crop(node, rank, scale, CROP_SIDE_PX, load_frame) for node, rank, scale in specs
    ]
    return create_image_strip(title, crops)


def _join_labels(nodes: Sequence[Node]) -> str:
    return " and ".join(node.label for node in nodes)
