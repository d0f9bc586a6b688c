"""`funscene batch`."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from funscene.app.cli import options
from funscene.app.cli.terminal import TerminalProgress, print_diagnostic, print_output

if TYPE_CHECKING:
    from funscene.app.batch.job import BuildResult


@options.add_setting_options(*options.SETTING_OPTIONS)
def build_batch(
    captures_directory: Annotated[
        Path, typer.Argument(metavar="CAPTURES", description="A directory of captures.")
    ],
    output_directory: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="SCENES", description="The directory for the scenes."),
    ],
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", description="Run on this Ray cluster, not in local processes."
        ),
    ] = None,
    worker_count: Annotated[
        int | None,
        typer.Option(
            "--workers",
            metavar="N",
            ge=1,
            description="By default, as many as cores and memory allow.",
        ),
    ] = None,
    requests_per_minute: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            ge=1,
            description="The rate limit for all workers together.",
            rich_help_panel=options.LLM_PANEL,
        ),
    ] = None,
    as_json: options.JsonFlag = False,
    **settings: Any,
) -> None:
    """Build every capture in a directory, on this machine or on a Ray cluster."""
    from funscene.app.batch.run import run_batch
    from funscene.scene.settings import resolve_settings

    resolved_settings = resolve_settings(**settings)
    if requests_per_minute and not resolved_settings.llm:
        raise typer.BadParameter("it requires --llm", param_hint="--requests-per-minute")
    try:
        results = run_batch(
            captures_directory,
            output_directory,
            resolved_settings,
            address,
            worker_count,
            requests_per_minute,
            TerminalProgress(),
        )
    except KeyboardInterrupt:
        print_diagnostic("Stopped. Finished scenes are kept. Rerun the command to resume.")
        raise
    print_output(json.dumps(list(map(asdict, results))) if as_json else _format_results(results))
    raise typer.Exit(1 if any(result.status == "failed" for result in results) else 0)


def _format_results(results: list[BuildResult]) -> str:
    name_width = max(len("Name"), *(len(result.name) for result in results))

    def format_row(name: str, status: str, *numbers: object, cause: str | None) -> str:
        number_cells = "".join(f"{'-' if number is None else number:>9}" for number in numbers)
        one_line_cause = " ".join((cause or "").split())
        return f"{name:<{name_width}}  {status:<7}{number_cells}  {one_line_cause}".rstrip()

    lines = [format_row("Name", "Status", "Nodes", "Edges", "Seconds", cause="Cause")]
    for result in results:
        numbers = result.nodes, result.edges, result.seconds
        lines.append(format_row(result.name, result.status, *numbers, cause=result.cause))
    counts = Counter(result.status for result in results)
    lines.append(
        f"\n{counts['built']} built, {counts['skipped']} skipped, {counts['failed']} failed."
    )
    return "\n".join(lines)
