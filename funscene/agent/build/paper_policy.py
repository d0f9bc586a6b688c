"""The baseline policy: the paper's fixed schedule of one request per frame, view and pair.

The LLM answers questions here, and selects no tools.
"""

import json

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from funscene.agent.build.state import Phase
from funscene.agent.build.tool_registry import create_link_call, get_tool_results
from funscene.agent.tool_calls import ToolCallSpecs, create_tool_call_message
from funscene.memory.cached_llm import LLMClient
from funscene.prompts.render import render_prompt
from funscene.prompts.replies import Feasibility, ScoredPairs, Targets
from funscene.relations.belief_propagation import Proposal
from funscene.relations.candidates import MAX_CONTACT_GAP_M, Candidates
from funscene.relations.scoring import UNAMBIGUOUS_INSET_M
from funscene.tools.caption import CaptionResult
from funscene.tools.view_crop import ViewCropResult

FEASIBLE_SCORE = 0.95  # The paper's local edges are binary decisions with no score.
MAX_EVIDENCE_LENGTH = 600

type PairEvidence = dict[tuple[str, ...], str]  # A vision model's answer, by element and object id.


class PaperPolicy:
    """Follows sections 4.1 to 4.3 of the paper, asking its questions through `llm`."""

    name = "paper"

    def __init__(self, llm: LLMClient) -> None:
        self._llm = llm

    def select_tool_calls(self, phase: Phase, messages: list[AnyMessage]) -> AIMessage:
        """Return the schedule's next calls, given the tool results in `messages`."""
        results = get_tool_results(messages)
        if phase == "perceive":
            calls = _select_perception_calls(json.loads(messages[0].text), results)
        else:
            candidates = Candidates.model_validate_json(messages[0].text)
            if phase == "local":
                calls = [create_link_call(candidates, self._propose_local_edges(candidates))]
            else:
                calls = self._select_remote_calls(candidates, results)
        return create_tool_call_message(calls, messages)

    def evict_cached_responses(self, phase: Phase, messages: list[AnyMessage]) -> None:
        """Do nothing: no cached response selects this policy's calls."""

    def _propose_local_edges(self, candidates: Candidates) -> list[Proposal]:
        rows = _serialize_rows(candidates)
        proposals = []
        for pair in candidates.pairs or []:
            if pair.gap_m > MAX_CONTACT_GAP_M:
                continue
            prompt = render_prompt(
                "paper_local", element=rows[pair.element], object=rows[pair.object]
            )
            reply = self._llm.complete_structured(
                prompt, Feasibility, node_ids=[pair.element, pair.object]
            )
            if reply.feasible:
                # If two parents are feasible, the nearer one gets the higher score.
                score = FEASIBLE_SCORE - pair.gap_m + min(pair.inset_m, UNAMBIGUOUS_INSET_M) / 2
                proposals.append(
                    Proposal(
                        element=pair.element,
                        object=pair.object,
                        relation=reply.relation or "operate",
                        evidence=reply.reason,
                        score=round(score, 3),
                    )
                )
        return proposals

    def _select_remote_calls(
        self, candidates: Candidates, results: list[ToolMessage]
    ) -> ToolCallSpecs:
        """Return a `view_crop` call per likely pair or, given their `results`, a `link` call."""
        evidence: PairEvidence = {}
        if results:
            for result in results:
                answers = ViewCropResult.model_validate_json(result.text).answers or {}
                evidence |= {tuple(key.split("+")): answer for key, answer in answers.items()}
        else:
            pairs = self._select_remote_pairs(candidates)
            if pairs and candidates.has_images:
                question = render_prompt("paper_pair")
                return [
                    (
                        "view_crop",
                        {
                            "pairs": [{"element": element_id, "object": object_id}],
                            "question": question,
                        },
                    )
                    for element_id, object_id in pairs
                ]
            evidence = {pair: "" for pair in pairs}
        proposals = self._score_remote_pairs(candidates, evidence) if evidence else []
        return [create_link_call(candidates, proposals)]

    def _select_remote_pairs(self, candidates: Candidates) -> list[tuple[str, str]]:
        """Return the element and object ids of the likely pairs, with one request per element."""
        rows = _serialize_rows(candidates)
        object_ids = [row.id for row in candidates.objects]
        object_rows = "\n".join(rows[object_id] for object_id in object_ids)
        pairs = []
        for element in candidates.elements:
            prompt = render_prompt("paper_targets", element=rows[element.id], objects=object_rows)
            reply = self._llm.complete_structured(prompt, Targets, node_ids=[element.id])
            pairs += [(element.id, node_id) for node_id in object_ids if node_id in reply.objects]
        return pairs

    def _score_remote_pairs(self, candidates: Candidates, evidence: PairEvidence) -> list[Proposal]:
        rows = _serialize_rows(candidates)
        pair_rows = "\n".join(
            f'{{"element":{rows[element_id]},"object":{rows[object_id]},'
            f'"visual_evidence":{json.dumps(answer)}}}'
            for (element_id, object_id), answer in evidence.items()
        )
        reply = self._llm.complete_structured(
            render_prompt("paper_confidences", pairs=pair_rows),
            ScoredPairs,
            node_ids=sorted({node_id for pair in evidence for node_id in pair}),
        )
        return [
            Proposal(
                element=pair.element,
                object=pair.object,
                relation=pair.relation,
                evidence=evidence[pair.element, pair.object][:MAX_EVIDENCE_LENGTH],
                score=pair.confidence,
            )
            for pair in reply.pairs
            if (pair.element, pair.object) in evidence
        ]


def _serialize_rows(candidates: Candidates) -> dict[str, str]:
    """Return each candidate's row as JSON, by node id."""
    return {
        row.id: row.model_dump_json(exclude_none=True)
        for row in candidates.elements + candidates.objects
    }


def _select_perception_calls(
    prompt: dict[str, object], results: list[ToolMessage]
) -> ToolCallSpecs:
    """Detect, fuse and caption; then apply the captions' labels and caption any new nodes."""
    first_calls: ToolCallSpecs = [
        ("detect", {"words": prompt["tagged_objects"]}),
        ("fuse", {}),
        ("caption", {}),
    ]
    if not results:
        return first_calls
    if len(results) > len(first_calls):
        return []
    renames = [
        {"node": row.id, "label": row.suggested_label}
        for row in CaptionResult.model_validate_json(results[-1].text).captions
        if row.suggested_label and row.is_real
    ]
    return [("fuse", {"rename": renames}), ("caption", {})]
