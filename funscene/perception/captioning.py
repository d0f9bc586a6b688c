"""Node captioning by a vision model, and descriptions that join captions with measurements."""

import json
from collections.abc import Mapping, Sequence
from itertools import batched

from funscene.memory.cached_llm import LLMClient, describe_missing_ids
from funscene.perception.descriptions import describe_nodes
from funscene.perception.node_crops import can_use_contact_sheets, render_node_crop
from funscene.perception.scan_frames import FrameLoader
from funscene.prompts.render import render_prompt
from funscene.prompts.replies import Caption, Captions
from funscene.relations.node_rows import build_node_rows
from funscene.scene.graph import Node, SceneGraph
from funscene.scene.progress import Progress
from funscene.scene.schedule import BuildSchedule
from funscene.visualization.crops import create_contact_sheets, create_image_strip

SHEET_CROP_SIDE_PX = 240
SINGLE_CROP_SIDE_PX = 448


def caption_nodes(
    nodes: Sequence[Node],
    graph: SceneGraph,
    load_frame: FrameLoader,
    llm: LLMClient,
    schedule: BuildSchedule,
    progress: Progress,
) -> dict[str, Caption]:
    """Return a caption for each of `nodes`, by id. `graph` gives the up direction and the floor.

    The vision model sees contact sheets if it can. Otherwise it captions each crop separately, and
    the chat model summarizes those captions.
    """
    captions: dict[str, Caption] = {}
    batches = list(batched(nodes, schedule.nodes_per_caption_request, strict=False))
    for batch in progress.track_items(batches, "Captioning"):
        captions |= _caption_batch(batch, graph, load_frame, llm, schedule)
    return captions


def _caption_batch(
    nodes: Sequence[Node],
    graph: SceneGraph,
    load_frame: FrameLoader,
    llm: LLMClient,
    schedule: BuildSchedule,
) -> dict[str, Caption]:
    node_ids = [node.id for node in nodes]
    entries: list[dict[str, object]] = [
        {
            "id": row.id,
            "detected_label": row.label,
            "size": row.size,
            "above_floor": row.position[2],
        }
        for row in build_node_rows(graph, nodes)
    ]
    sheets = []
    if can_use_contact_sheets(llm, schedule):
        strips = []
        for node in nodes:
            crops = [
                render_node_crop(node, rank, scale, SHEET_CROP_SIDE_PX, load_frame)
                for rank, scale in schedule.caption_crops.get_specs(node.kind)
            ]
            strips.append(create_image_strip(node.id, crops))
        sheets = create_contact_sheets(strips)
    else:
        for node, entry in zip(nodes, entries, strict=True):
            entry["captions"] = _caption_crops_separately(node, load_frame, llm, schedule)
    template = "caption_sheet" if sheets else "caption_summary"
    prompt = render_prompt(template, nodes="\n".join(map(json.dumps, entries)))

    def find_missing_captions(reply: Captions) -> str | None:
        return describe_missing_ids(node_ids, [caption.id for caption in reply.captions])

    reply = llm.complete_structured(prompt, Captions, sheets, node_ids, find_missing_captions)
    return {caption.id: caption for caption in reply.captions if caption.id in node_ids}


def _caption_crops_separately(
    node: Node, load_frame: FrameLoader, llm: LLMClient, schedule: BuildSchedule
) -> list[str]:
    prompt = render_prompt("caption_plain", label=node.label)
    captions = []
    for rank, scale in schedule.caption_crops.get_specs(node.kind):
        if rank < len(node.views or []):
            crop = render_node_crop(node, rank, scale, SINGLE_CROP_SIDE_PX, load_frame)
            captions.append(llm.complete_text(prompt, [crop], [node.id]))
    return captions


def compose_descriptions(
    graph: SceneGraph, captions: Mapping[str, Caption | None]
) -> dict[str, str]:
    """Return each node's description, by id: its caption, if it has one, then its measurements.

    A caption that denies the node's existence is left out.
    """
    descriptions = describe_nodes(graph)
    for node_id, measurements in descriptions.items():
        caption = captions.get(node_id)
        if caption and caption.is_real:
            descriptions[node_id] = f"{caption.description.rstrip('.')}. Measured: {measurements}"
    return descriptions
