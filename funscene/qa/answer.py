"""The `Answer` model, and its construction from grounding results."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

from pydantic import BaseModel

from funscene.qa.entity_matching import MATCH_SCORE_MARGIN
from funscene.qa.request import GroundingResult
from funscene.qa.response_templates import ResponseFormatter
from funscene.relations.graph_index import GraphIndex
from funscene.scene.edits import Edit
from funscene.scene.errors import RequestError
from funscene.scene.graph import Edge, Vector
from funscene.scene.plan import CAPTURE_FRAME, Plan
from funscene.scene.transform import Transform

MAX_CHARACTERS = 2000
MAX_CITATIONS = 10


class Citation(BaseModel):
    id: str
    label: str
    position: Vector
    confidence: float | None = None  # of the edge that is relied on, or else of the node


class Answer(BaseModel):
    text: str
    nodes: list[str]  # ids, best first; empty only when nothing fits
    citations: list[Citation] = []  # of the first nodes
    frame: str = CAPTURE_FRAME
    proposal: Edit | None = None  # a correction that waits for a yes
    plan: Plan | None = None


def validate_text(text: str, noun: str = "question") -> None:
    if not text.strip():
        raise RequestError(f'The {noun} is empty. Try: "Open the door".')
    if re.search(r"[\ud800-\udfff]", text):
        raise RequestError(f"The {noun} is not valid UTF-8 text.")
    if len(text) > MAX_CHARACTERS:
        raise RequestError(f"The {noun} is over {MAX_CHARACTERS} characters. Shorten it.")


def create_cited_answer(
    text: str, ids: Iterable[str], layout: GraphIndex, frame: Transform, edges: Sequence[Edge] = ()
) -> Answer:
    nodes = list(dict.fromkeys(ids))
    citations = []
    for node in layout.get_nodes(nodes[:MAX_CITATIONS]):
        relied = (edge.confidence for edge in edges if node.id in (edge.element, edge.object))
        position, confidence = frame.transform_point(node.center), next(relied, node.confidence)
        citations.append(
            Citation(id=node.id, label=node.label, position=position, confidence=confidence)
        )
    return Answer(text=text, nodes=nodes, citations=citations, frame=frame.name)


def compose_answer(
    parts: Sequence[GroundingResult], layout: GraphIndex, frame: Transform
) -> Answer:
    wording = ResponseFormatter(layout, frame)
    said = {
        text: ids
        for text, ids in (_format_clause_answer(found, layout, wording) for found in parts)
    }
    firsts = [ids[0] for ids in said.values() if ids]
    edges = [edge for found in parts if _is_edge_query(found) for edge in found.edges]
    return create_cited_answer(
        "\n\n".join(said), chain(firsts, *said.values()), layout, frame, edges
    )


def _is_edge_query(found: GroundingResult) -> bool:
    return found.request.intent in ("operate", "purpose")


def _format_clause_answer(
    found: GroundingResult, layout: GraphIndex, wording: ResponseFormatter
) -> tuple[str, list[str]]:
    if found.request.intent == "list":
        return wording.format_scene_contents(), list(layout.nodes)
    if not found.node_ids:
        return f"I found {found.missing_entity}. {wording.format_scene_contents()}", []
    if not _is_edge_query(found):
        is_listing = found.request.intent == "count"
        least = found.match_scores[found.node_ids[0]] - (
            MATCH_SCORE_MARGIN if is_listing else 2 * MATCH_SCORE_MARGIN
        )
        has_places = any(each.spatial_modifiers or each.landmarks for each in found.request.subject)
        ids = [n for n in found.node_ids if found.match_scores[n] >= least or has_places]
        text = wording.format_locations(ids)
    elif not found.edges:
        ids, text = found.node_ids, wording.format_missing_edge(found)
    else:
        ids = [e.element for e in found.edges] + [e.object for e in found.edges] + found.node_ids
        is_reverse = found.request.intent == "purpose"
        text = wording.format_purposes(found) if is_reverse else wording.format_instructions(found)
    return "\n".join(filter(None, [text, found.caveat])), ids
