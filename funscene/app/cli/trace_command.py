"""`funscene trace`."""

import json
from typing import Annotated

import typer

import funscene
from funscene.app.cli import options
from funscene.app.cli.terminal import print_diagnostic, print_output


def show_trace(
    scene_directory: options.SceneDirectory,
    subject_id: Annotated[
        str | None,
        typer.Option(
            "--about",
            "--node",
            "--edge",
            metavar="ID",
            description="Show only the steps that produced this node or edge.",
        ),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", description="Show whole prompts and replies.")
    ] = False,
    conversation: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|last", description="Show a conversation or a task, not the build."
        ),
    ] = None,
    as_json: options.JsonFlag = False,
    otlp_endpoint: Annotated[
        str | None,
        typer.Option(
            "--otlp", metavar="URL", description="Send it to this OpenTelemetry collector."
        ),
    ] = None,
) -> None:
    """Show what a build or a conversation did, step by step."""
    from funscene.app.cli.trace_view import format_trace_tree
    from funscene.app.provenance import filter_provenance_spans
    from funscene.export.otel import send_trace
    from funscene.memory.scene_directory import (
        CACHE_DIRECTORY,
        GRAPH_FILE,
        JOURNAL_FILE,
        RESUME_DIRECTORY,
    )
    from funscene.memory.trace import read_trace

    journal_path = scene_directory / CACHE_DIRECTORY / RESUME_DIRECTORY / JOURNAL_FILE
    if conversation:
        spans = funscene.load(scene_directory).trace(conversation)
    elif journal_path.exists() and not subject_id and not (scene_directory / GRAPH_FILE).exists():
        print_diagnostic("This build has not finished. These are its steps so far.")
        spans = read_trace(journal_path)
    else:
        scene = funscene.load(scene_directory)
        spans = scene.trace()
        if subject_id:
            spans = filter_provenance_spans(spans, scene.graph, subject_id)
    if otlp_endpoint:
        send_trace(spans, otlp_endpoint)
        print_output(f"Sent {len(spans)} steps.")
    elif as_json:
        print_output(json.dumps([span.model_dump(exclude_defaults=True) for span in spans]))
    else:
        lines = format_trace_tree(spans, verbose=full or bool(subject_id))
        print_output("\n".join(lines) or "No step made it: it was imported.")
