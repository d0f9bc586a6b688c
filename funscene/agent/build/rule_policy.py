"""The policy that issues tool calls by rule. Like an LLM, it reads only the tools' results."""

from functools import partial
from itertools import batched

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from funscene.agent.build.state import Phase
from funscene.agent.build.tool_registry import create_link_call, get_tool_results
from funscene.agent.tool_calls import ToolCallSpecs, create_tool_call_message
from funscene.ontology.categories import RelationRule, find_relation_rule
from funscene.relations.belief_propagation import EdgeKind, Proposal
from funscene.relations.candidates import Candidates
from funscene.relations.scoring import propose_local_edges, propose_remote_edges
from funscene.tools.detect import MAX_REDETECTED_NODES
from funscene.tools.fuse import FuseResult

NODES_PER_ROOM = 50  # The next two limits scale with the number of nodes divided by this.
MAX_REDETECTED_OBJECTS_PER_ROOM = 4
MAX_REDETECTED_ELEMENTS_PER_ROOM = 10  # Each costs about as much as one keyframe.
UNCERTAIN_CONFIDENCE_RANGE = (0.35, 0.85)


class RulePolicy:
    """Detects, re-detects once, and then proposes edges from the ontology's rules."""

    name = "rules"

    def select_tool_calls(self, phase: Phase, messages: list[AnyMessage]) -> AIMessage:
        """Return the next calls, given the phase prompt and the tool results in `messages`."""
        results = get_tool_results(messages)
        if phase == "perceive":
            return create_tool_call_message(_select_perception_calls(results), messages)
        candidates = Candidates.model_validate_json(messages[0].text)
        link_call = create_link_call(candidates, _propose_edges(candidates, phase))
        return create_tool_call_message([link_call], messages)

    def evict_cached_responses(self, phase: Phase, messages: list[AnyMessage]) -> None:
        """Do nothing: this policy has no cached responses."""


def _select_perception_calls(results: list[ToolMessage]) -> ToolCallSpecs:
    if not results:
        return [("detect", {}), ("fuse", {})]
    if results[-1].name != "fuse":
        return []
    fuse_results = [
        FuseResult.model_validate_json(result.text) for result in results if result.name == "fuse"
    ]
    if len(fuse_results) == 1 and (node_ids := _select_redetection_ids(fuse_results[0])):
        batches = batched(node_ids, MAX_REDETECTED_NODES, strict=False)
        return [*(("detect", {"inside": list(batch)}) for batch in batches), ("fuse", {})]
    node_ids = _get_current_node_ids(fuse_results)
    return [("caption", {}), ("view_crop", {"nodes": node_ids})] if node_ids else []


def _get_current_node_ids(fuse_results: list[FuseResult]) -> list[str]:
    """Return the ids of the graph's nodes. Each of `fuse_results` lists only what changed."""
    node_ids: list[str] = []
    for result in fuse_results:
        changed_ids = {*result.removed, *(row.id for row in result.nodes + result.tentative)}
        node_ids = [node_id for node_id in node_ids if node_id not in changed_ids]
        node_ids += [row.id for row in result.nodes]
    return node_ids


def _select_redetection_ids(result: FuseResult) -> list[str]:
    """Return the objects without parts, then the partially observed and the uncertain elements."""
    rows = sorted(result.nodes + result.tentative, key=lambda row: -(row.confidence or 0))
    object_ids = [row.id for row in rows if row.id in result.without_parts]
    min_confidence, max_confidence = UNCERTAIN_CONFIDENCE_RANGE
    uncertain_ids = [
        row.id
        for row in rows
        if row.kind == "element" and min_confidence < (row.confidence or 0) < max_confidence
    ]
    element_ids = list(dict.fromkeys(result.partially_observed + uncertain_ids))
    room_count = max(1, round(len(result.nodes) / NODES_PER_ROOM))
    return (
        object_ids[: room_count * MAX_REDETECTED_OBJECTS_PER_ROOM]
        + element_ids[: room_count * MAX_REDETECTED_ELEMENTS_PER_ROOM]
    )


def _propose_edges(candidates: Candidates, kind: EdgeKind) -> list[Proposal]:
    matches = candidates.label_matches or {}

    def find_rule(
        rule_kind: EdgeKind, element_label: str, object_label: str
    ) -> RelationRule | None:
        return find_relation_rule(
            rule_kind,
            matches.get(element_label, element_label),
            matches.get(object_label, object_label),
        )

    # The remote phase has local pairs only under the "sequential" ablation.
    proposals = propose_local_edges(candidates, partial(find_rule, "local"))
    if kind == "remote":
        proposals += propose_remote_edges(candidates, partial(find_rule, "remote"))
    return proposals
