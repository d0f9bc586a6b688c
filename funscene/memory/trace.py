"""Traces of builds and conversations: a JSON Lines span for each state, decision and call."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from funscene.scene.errors import SceneError

type SpanType = Literal["state", "policy", "tool", "model"]


class TraceSpan(BaseModel):
    """One timed operation: a line of `trace.jsonl`, which the user docs call a step."""

    id: int
    parent: int | None = None  # The id of the enclosing span.
    type: SpanType
    name: str
    started: float  # Unix time, in seconds.
    seconds: float = 0  # The duration.
    input: Any = None
    output: Any = None
    nodes: list[str] = []  # The ids of the nodes and edges that the operation concerned.
    crops: list[str] = []  # Image paths, relative to the scene directory.
    tokens: dict[str, int] = {}
    cached: bool = False
    error: str | None = None


class Trace:
    """Records a tree of spans in memory, and in the file `journal_path` unless that is None.

    A span is appended to the journal when it starts and again when it ends, so the journal of a
    killed build is still a complete tree. An existing journal is loaded and continued.
    """

    def __init__(self, journal_path: Path | None) -> None:
        self._journal_path = journal_path
        self._span_stack: list[TraceSpan] = []
        self._spans_by_id: dict[int, TraceSpan] = {}
        self._is_suspended = False
        if journal_path and journal_path.exists():
            *lines, _partial_line = journal_path.read_bytes().split(b"\n")
            self._spans_by_id = _parse_spans(lines)
            self.save(journal_path)

    @property
    def current_span(self) -> TraceSpan:
        """The innermost span that has not ended."""
        return self._span_stack[-1]

    @contextmanager
    def start_span(
        self, span_type: SpanType, name: str, span_input: object = None
    ) -> Iterator[TraceSpan]:
        """Yield a child of the current span, and record its duration and any exception on exit."""
        span = TraceSpan(
            id=len(self._spans_by_id) + 1,
            parent=self._span_stack[-1].id if self._span_stack else None,
            type=span_type,
            name=name,
            started=time.time(),
            input=span_input,
        )
        self._record_span(span.model_copy(update={"input": None, "error": "interrupted"}))
        self._span_stack.append(span)
        try:
            yield span
        except BaseException as error:
            span.error = str(error) or "interrupted"
            raise
        finally:
            self._span_stack.pop()
            span.seconds = round(time.time() - span.started, 3)
            self._record_span(span)

    @contextmanager
    def suspend_recording(self) -> Iterator[None]:
        """Discard the spans of the block, for replaying calls that the trace already contains."""
        self._is_suspended = True
        try:
            yield
        finally:
            self._is_suspended = False

    def save(self, path: Path, previous_spans: Sequence[TraceSpan] = ()) -> None:
        """Write `previous_spans` and then this trace's spans to `path`, in order of start time.

        This trace's ids are offset to follow those of `previous_spans`.
        """
        id_offset = max((span.id for span in previous_spans), default=0)
        spans = list(previous_spans)
        for span_id, span in sorted(self._spans_by_id.items()):
            parent_id = span.parent + id_offset if span.parent else None
            spans.append(span.model_copy(update={"id": span_id + id_offset, "parent": parent_id}))
        path.write_bytes(b"".join(map(_serialize_span, spans)))

    def _record_span(self, span: TraceSpan) -> None:
        if self._is_suspended:
            return
        self._spans_by_id[span.id] = span
        if self._journal_path:
            self._journal_path.parent.mkdir(exist_ok=True)
            with self._journal_path.open("ab") as file:
                file.write(_serialize_span(span))


def read_trace(path: Path) -> list[TraceSpan]:
    """Return the spans in the trace or journal file `path`, in order of start time."""
    try:
        *lines, last_line = path.read_bytes().split(b"\n")
        # While a build or conversation is running, the last line may be partially written.
        if last_line.endswith(b"}"):
            lines.append(last_line)
        return list(_parse_spans([line for line in lines if line.strip()]).values())
    except OSError as error:
        raise SceneError(f"Cannot read {path}: {error.strerror}. Build the scene again.") from error
    except ValidationError as error:
        raise SceneError(f"{path} is damaged. Build the scene again.") from error


def filter_spans_by_ids(spans: list[TraceSpan], ids: set[str]) -> list[TraceSpan]:
    """Return the `spans` that concern any of the node or edge `ids`, and their ancestors."""
    spans_by_id = {span.id: span for span in spans}
    selected_ids: set[int] = set()
    for span in spans:
        if ids & set(span.nodes):
            ancestor: TraceSpan | None = span
            while ancestor is not None and ancestor.id not in selected_ids:
                selected_ids.add(ancestor.id)
                ancestor = spans_by_id.get(ancestor.parent or 0)
    return [span for span in spans if span.id in selected_ids]


def _serialize_span(span: TraceSpan) -> bytes:
    return span.model_dump_json(exclude_defaults=True).encode() + b"\n"


def _parse_spans(lines: Sequence[bytes]) -> dict[int, TraceSpan]:
    """Return the spans by id. A later line replaces an earlier one with the same id."""
    return {span.id: span for span in map(TraceSpan.model_validate_json, lines)}
