"""Extracts the provenance of one node or edge from a build's trace."""

from funscene.memory.trace import TraceSpan, filter_spans_by_ids
from funscene.scene.errors import RequestError
from funscene.scene.graph import SceneGraph

RELATION_STATES = ("local", "remote")
UNFILTERED_LIST_KEYS = ("by_type", "words", "tool_calls")  # Their entries contain no node ids.


def filter_provenance_spans(
    spans: list[TraceSpan], graph: SceneGraph, subject_id: str
) -> list[TraceSpan]:
    """Return the `spans` that produced the node or edge `subject_id` of `graph`.

    Their inputs, outputs and crops are reduced to the entries that concern it.
    """
    edge = next((edge for edge in graph.edges if edge.id == subject_id), None)
    node = next((node for node in graph.nodes if node.id == subject_id), None)
    node_ids = {edge.element, edge.object} if edge else {subject_id}
    frame_names = {view.frame for view in node.views or []} if node else set()
    spans_by_id = {span.id: span for span in spans}

    def is_in_relation_state(span: TraceSpan | None) -> bool:
        if span is None:
            return False
        if span.type == "state" and span.name in RELATION_STATES:
            return True
        return is_in_relation_state(spans_by_id.get(span.parent or 0))

    tagged_spans = []
    for span in spans:
        is_source_frame = isinstance(span.input, dict) and span.input.get("frame") in frame_names
        has_subject = node_ids <= set(span.nodes) and (edge is None or is_in_relation_state(span))
        update = {
            "input": _filter_payload(span.input, node_ids),
            "output": _filter_payload(span.output, node_ids),
            "crops": [crop for crop in span.crops if "shown-" in crop or f"/{subject_id}-" in crop],
            "nodes": [subject_id] if is_source_frame or has_subject else [],
        }
        tagged_spans.append(span.model_copy(update=update))
    provenance = filter_spans_by_ids(tagged_spans, {subject_id})
    if not provenance and edge is None and node is None:
        raise RequestError(f"The scene has no node or edge {subject_id!r}. Ids are in scene.json.")
    return provenance


def _filter_payload(payload: object, node_ids: set[str]) -> object:
    """In each list or mapping of nodes in `payload`, keep the entries that name all `node_ids`."""
    if not isinstance(payload, dict) or "frame" in payload:
        return payload
    filtered: dict[str, object] = {}
    for key, entries in payload.items():
        if isinstance(entries, list) and key not in UNFILTERED_LIST_KEYS:
            entries = [entry for entry in entries if node_ids <= _collect_strings(entry)]
        elif key in ("answers", "crops"):
            entries = {
                name: text for name, text in entries.items() if node_ids <= set(name.split("+"))
            }
        if entries not in ([], {}):
            filtered[key] = entries
    return filtered


def _collect_strings(entry: object) -> set[str]:
    if isinstance(entry, dict):
        entry = list(entry.values())
    values = entry if isinstance(entry, list) else [entry]
    return {value for value in values if isinstance(value, str)}
