"""Estimates a build's LLM requests, so that the user sees the cost before it is incurred."""

from funscene.memory.cached_llm import LLMClient
from funscene.perception.node_crops import can_use_contact_sheets
from funscene.scene.schedule import MAX_TAGGED_FRAMES
from funscene.tools.workspace import Workspace

NODES_PER_KEYFRAME = 0.8  # Measured in kitchens. A sparsely furnished room has fewer.
AGENT_TURNS_PER_SCAN = 8
AGENT_TURNS_PER_IMPORT = 2
NODES_PER_SHEET = 8
TYPICAL_TAG_COUNT = 30


def estimate_request_count(workspace: Workspace, llm: LLMClient) -> tuple[int, int]:
    """Return the expected numbers of requests and of images that the build sends through `llm`."""
    schedule = workspace.schedule
    if workspace.perception is None:
        element_count = sum(node.kind == "element" for node in workspace.graph.nodes)
        return (2 * element_count + 1 if schedule.uses_paper_policy else AGENT_TURNS_PER_IMPORT), 0
    frames = workspace.perception.frames
    node_count = round(NODES_PER_KEYFRAME * len(frames.report.keyframes))
    crop_count = node_count * len(schedule.caption_crops.element)
    if schedule.uses_paper_policy:
        image_count = len(frames.keyframes) + crop_count
        return image_count + TYPICAL_TAG_COUNT + 2 * node_count, image_count
    if can_use_contact_sheets(llm, schedule):
        caption_request_count = node_count // schedule.nodes_per_caption_request
        return AGENT_TURNS_PER_SCAN + 5 + caption_request_count, 6 + node_count // NODES_PER_SHEET
    image_count = MAX_TAGGED_FRAMES + crop_count
    return AGENT_TURNS_PER_SCAN + 3 + image_count, image_count


def format_request_estimate(request_count: int, image_count: int, llm: LLMClient) -> str:
    """Return a message with the expected counts, and the endpoints of `llm` that receive them."""
    text = (
        f"Expect about {request_count} requests and {image_count} pictures. "
        f"Text goes to {llm.chat.name} at {llm.chat.endpoint}"
    )
    if not image_count:
        return f"{text}."
    if llm.vision is llm.chat:
        return f"{text}, and so do the pictures."
    return f"{text}, pictures to {llm.vision.name} at {llm.vision.endpoint}."
