"""Formats a trace as an indented text tree."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from funscene.memory.trace import TraceSpan

MAX_PREVIEW_CHARACTERS = 110


def format_trace_tree(spans: Sequence[TraceSpan], verbose: bool) -> Iterator[str]:
    """Yield the lines of the tree of `spans`.

    Unless `verbose`, payloads are truncated, and consecutive per-frame model calls without an
    error are collapsed to one line for each model.
    """
    children_by_parent: dict[int | None, list[TraceSpan]] = defaultdict(list)
    for span in spans:
        children_by_parent[span.parent].append(span)

    def is_collapsible(span: TraceSpan) -> bool:
        is_per_frame = isinstance(span.input, dict) and "frame" in span.input
        return not verbose and is_per_frame and not span.error

    def format_subtree(parent_id: int | None, indent: str) -> Iterator[str]:
        for is_collapsed, group in groupby(children_by_parent[parent_id], is_collapsible):
            if is_collapsed:
                yield from _format_frame_totals(list(group), indent)
                continue
            for span in group:
                yield indent + _format_header(span)
                yield from (f"{indent}  | {line}" for line in _format_details(span, verbose))
                yield from format_subtree(span.id, indent + "    ")

    return format_subtree(None, "")


def _format_frame_totals(spans: list[TraceSpan], indent: str) -> Iterator[str]:
    for name in dict.fromkeys(span.name for span in spans):
        calls = [span for span in spans if span.name == name]
        seconds = sum(span.seconds for span in calls)
        cached_count = sum(span.cached for span in calls)
        yield f"{indent}model {name}  {seconds:.1f} s  {len(calls)} pictures, {cached_count} cached"


def _format_header(span: TraceSpan) -> str:
    fields = [f"{span.type} {span.name}", f"{span.seconds:.1f} s"]
    if tokens := span.tokens:
        fields.append(f"tokens {tokens.get('input', 0)} in, {tokens.get('output', 0)} out")
    if span.cached:
        fields.append("cached")
    return "  ".join(fields)


def _format_details(span: TraceSpan, verbose: bool) -> Iterator[str]:
    details = {"in": span.input, "out": span.output, "crops": span.crops, "error": span.error}
    for title, value in details.items():
        if value:
            text = json.dumps(value, ensure_ascii=False)
            if not verbose and title != "error" and len(text) > MAX_PREVIEW_CHARACTERS:
                text = text[:MAX_PREVIEW_CHARACTERS] + "..."
            yield f"{title}: {text}"
