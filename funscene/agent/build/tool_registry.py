"""The tools of each build phase, and helpers for the policies that call them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AnyMessage, ToolCall, ToolMessage

from funscene.agent.build.state import Phase
from funscene.agent.tool_calls import Tool, build_tool_schemas, execute_tool_call
from funscene.relations.belief_propagation import Proposal
from funscene.relations.candidates import Candidates
from funscene.tools.caption import CaptionRequest, run_caption_tool
from funscene.tools.detect import DetectRequest, run_detect_tool
from funscene.tools.fuse import FuseRequest, run_fuse_tool
from funscene.tools.link import LinkRequest, run_link_tool
from funscene.tools.view_crop import ViewCropRequest, run_view_crop_tool
from funscene.tools.workspace import Workspace

_VIEW_CROP_TOOL = Tool(ViewCropRequest, run_view_crop_tool)
TOOLS: dict[Phase, dict[str, Tool]] = {
    "perceive": {
        "detect": Tool(DetectRequest, run_detect_tool),
        "fuse": Tool(FuseRequest, run_fuse_tool),
        "caption": Tool(CaptionRequest, run_caption_tool),
        "view_crop": _VIEW_CROP_TOOL,
    },
    "local": {
        "view_crop": _VIEW_CROP_TOOL,
        "link": Tool(LinkRequest, partial(run_link_tool, kind="local")),
    },
    "remote": {
        "view_crop": _VIEW_CROP_TOOL,
        "link": Tool(LinkRequest, partial(run_link_tool, kind="remote")),
    },
}


def get_tool_schemas(phase: Phase, has_images: bool) -> list[dict[str, Any]]:
    """Return the schemas of the tools of `phase`. `view_crop` is omitted unless `has_images`."""
    return build_tool_schemas(
        {name: tool for name, tool in TOOLS[phase].items() if has_images or name != "view_crop"}
    )


def call_tool(workspace: Workspace, phase: Phase, call: ToolCall) -> ToolMessage:
    """Execute `call` on `workspace` with the tools of `phase`."""
    return execute_tool_call(TOOLS[phase], workspace, workspace.trace, call)


def get_tool_results(messages: list[AnyMessage]) -> list[ToolMessage]:
    """Return the tool results in `messages` for a scripted policy, for which an error is a bug."""
    results = [message for message in messages if isinstance(message, ToolMessage)]
    if errors := [result for result in results if result.status == "error"]:
        raise AssertionError(f"A scripted tool call was rejected: {errors[0].text}")
    return results


def create_link_call(
    candidates: Candidates, proposals: Sequence[Proposal]
) -> tuple[str, dict[str, Any]]:
    """Return a `link` call with `proposals` that lists the other `candidates` under `no_edge`."""
    proposed_ids = {proposal.element for proposal in proposals}
    return "link", {
        "proposals": [proposal.model_dump() for proposal in proposals],
        "no_edge": [row.id for row in candidates.elements if row.id not in proposed_ids],
    }
