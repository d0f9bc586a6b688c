"""Sends a stored trace to an OpenTelemetry collector."""

import json
from collections.abc import Sequence
from itertools import batched
from typing import Any

from funscene.memory.trace import TraceSpan
from funscene.scene.errors import RequestError

MAX_ATTRIBUTE_CHARACTERS = 16_000
SPANS_PER_REQUEST = 100  # Collectors accept a few megabytes in one request.
EXPORT_TIMEOUT_S = 10
NANOSECONDS_PER_SECOND = 1_000_000_000


def send_trace(spans: Sequence[TraceSpan], endpoint: str) -> None:
    """Send `spans`, under one root span, to the OTLP/HTTP traces URL `endpoint`."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    except ImportError as error:
        raise RequestError(
            "--otlp requires OpenTelemetry. In funscene's directory, run: pip install '.[otel]'"
        ) from error
    from opentelemetry.sdk.trace.export import SpanExportResult

    if not endpoint.startswith(("http://", "https://")):
        raise RequestError("--otlp must be a URL such as http://localhost:4318/v1/traces.")
    exporter = OTLPSpanExporter(endpoint, timeout=EXPORT_TIMEOUT_S)
    for batch in batched(_create_otel_spans(spans), SPANS_PER_REQUEST, strict=False):
        if exporter.export(batch) is not SpanExportResult.SUCCESS:
            raise RequestError(
                f"The collector at {endpoint} did not accept the trace. Check the URL."
            )


def _create_otel_spans(spans: Sequence[TraceSpan]) -> list[Any]:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import StatusCode, set_span_in_context

    if not spans:
        return []
    tracer = TracerProvider(resource=Resource({"service.name": "funscene"})).get_tracer("funscene")
    root = tracer.start_span("build", start_time=_to_nanoseconds(spans[0].started))
    otel_spans = {0: root}
    for span in spans:
        otel_span = tracer.start_span(
            f"{span.type} {span.name}",
            set_span_in_context(otel_spans.get(span.parent or 0, root)),
            attributes=_create_attributes(span),
            start_time=_to_nanoseconds(span.started),
        )
        if span.error:
            otel_span.set_status(StatusCode.ERROR, span.error)
        otel_span.end(_to_nanoseconds(span.started + span.seconds))
        otel_spans[span.id] = otel_span
    root.end(_to_nanoseconds(max(span.started + span.seconds for span in spans)))
    return list(otel_spans.values())


def _create_attributes(span: TraceSpan) -> dict[str, Any]:
    attributes: dict[str, Any] = {"funscene.cached": span.cached, "funscene.nodes": span.nodes}
    for name, payload in (("input", span.input), ("output", span.output)):
        if payload is not None:
            attributes[f"funscene.{name}"] = json.dumps(payload)[:MAX_ATTRIBUTE_CHARACTERS]
    for direction, token_count in span.tokens.items():
        attributes[f"gen_ai.usage.{direction}_tokens"] = token_count
    if span.type == "model":
        attributes["gen_ai.request.model"] = span.name
    elif span.type == "tool":
        attributes["gen_ai.tool.name"] = span.name
    return attributes


def _to_nanoseconds(seconds: float) -> int:
    return int(seconds * NANOSECONDS_PER_SECOND)
