"""The first message of each tool-calling phase, and the condition for the phase to end."""

import json
from collections.abc import Mapping

from funscene.agent.build.state import Phase
from funscene.perception.tagging import tag_operable_objects
from funscene.prompts.replies import Caption
from funscene.relations.belief_propagation import EdgeKind
from funscene.relations.candidates import (
    MAX_CONTACT_GAP_M,
    Candidates,
    find_nearest_objects,
    is_furniture_panel,
)
from funscene.relations.node_rows import NodeRow
from funscene.tools.workspace import Workspace

MAX_IDS_IN_REMINDER = 40


def build_phase_prompt(workspace: Workspace, phase: Phase) -> str | None:
    """Return the first message of `phase` as JSON, or None if the phase has nothing to do.

    With an LLM, the perceive phase first tags the keyframes. The graph is not modified.
    """
    if phase == "perceive":
        return _build_perception_prompt(workspace)
    return _build_linking_prompt(workspace, phase)


def _build_perception_prompt(workspace: Workspace) -> str | None:
    state = workspace.perception
    if state is None:
        return None
    tagged_objects = []
    if workspace.llm:
        tagged_objects = tag_operable_objects(
            state.frames, workspace.llm, workspace.schedule, workspace.progress
        )
    is_open_vocabulary = state.config.models.is_open_vocabulary
    return json.dumps(
        {
            "keyframes": len(state.frames.keyframes),
            "detector": "open vocabulary" if is_open_vocabulary else "fixed classes",
            "tagged_objects": [
                entry.model_dump(include={"object", "parts"}) for entry in tagged_objects
            ],
        }
    )


def _build_linking_prompt(workspace: Workspace, kind: EdgeKind) -> str | None:
    is_sequential = workspace.schedule.links_sequentially
    if workspace.import_source and not workspace.import_source.relate:
        return None
    if kind == "local" and not is_sequential:
        return None  # The remote phase decides both kinds, from the local candidates.
    candidates = workspace.get_candidates(kind if is_sequential else "local")
    elements = candidates.elements
    objects = candidates.objects
    if not elements or not objects or (kind == "local" and not candidates.pairs):
        return None

    gaps_m = None
    if kind == "local":
        pairs = candidates.pairs or []
        paired_ids = {node_id for pair in pairs for node_id in (pair.element, pair.object)}
        elements = [row for row in elements if row.id in paired_ids]
        objects = [row for row in objects if row.id in paired_ids]
    elif workspace.llm and is_sequential:
        objects = [row for row in objects if not is_furniture_panel(row.label)]
        gaps_m = find_nearest_objects(workspace.graph, [row.id for row in elements])
    if workspace.perception:
        elements = [_use_caption_as_description(row, workspace.captions) for row in elements]
        objects = [_use_caption_as_description(row, workspace.captions) for row in objects]
    return Candidates(
        elements=elements,
        objects=objects,
        pairs=candidates.pairs,
        gaps_m=gaps_m,
        has_images=workspace.perception is not None,
        label_matches=None if workspace.llm else workspace.get_label_matches(),
    ).model_dump_json(exclude_none=True)


def _use_caption_as_description(row: NodeRow, captions: Mapping[str, Caption | None]) -> NodeRow:
    """Return a copy of `row` without the measured description, which its other fields repeat."""
    caption = captions.get(row.id)
    return row.model_copy(update={"description": caption.description if caption else None})


def get_pending_work(workspace: Workspace, phase: Phase) -> str | None:
    """Return an instruction for the call that `phase` still needs, or None if it may end."""
    if phase == "perceive":
        state = workspace.require_perception()
        if not state.are_keyframes_processed:
            return "Call detect on the keyframes."
        if state.unfused_results:
            return "Call fuse: the last detections are not nodes yet."
        node_ids = [node.id for node in workspace.graph.nodes if node.id not in workspace.captions]
        return f"Call caption for: {_format_ids(node_ids)}." if node_ids else None
    candidates = workspace.get_candidates(phase)
    if phase == "local":
        contacts = [pair for pair in candidates.pairs or [] if pair.gap_m <= MAX_CONTACT_GAP_M]
        element_ids = list(dict.fromkeys(pair.element for pair in contacts))
    else:
        element_ids = [row.id for row in candidates.elements]
    pending_ids = [
        node_id for node_id in element_ids if (phase, node_id) not in workspace.decided_elements
    ]
    if not pending_ids:
        return None
    return f"Call link, with a proposal or no_edge for: {_format_ids(pending_ids)}."


def _format_ids(node_ids: list[str]) -> str:
    suffix = " and more" if len(node_ids) > MAX_IDS_IN_REMINDER else ""
    return ", ".join(node_ids[:MAX_IDS_IN_REMINDER]) + suffix
