"""`funscene build` and `funscene import`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import funscene
from funscene.app.cli import options
from funscene.app.cli.build_summary import format_build_summary
from funscene.app.cli.terminal import TerminalProgress, print_diagnostic, print_output


@options.add_setting_options(*options.SETTING_OPTIONS)
def build_scene(
    capture: options.CapturePath, output_directory: options.OutputDirectory, **settings: Any
) -> None:
    """Build a scene from a capture. Nothing leaves this machine unless you name a provider."""
    start_time = time.monotonic()
    try:
        scene = funscene.build(capture, output_directory, progress=TerminalProgress(), **settings)
    except KeyboardInterrupt:
        print_diagnostic("Stopped. Any earlier scene is unchanged. Rerun the command to resume.")
        raise
    print_output(format_build_summary(scene, time.monotonic() - start_time))


@options.add_setting_options(
    "preset", "llm", "base_url", "max_requests", "timeout", "without", "models", "config"
)
def import_graph(
    graph_path: Annotated[
        Path, typer.Argument(metavar="GRAPH.json", description="Nodes, as in scene.json.")
    ],
    output_directory: options.OutputDirectory,
    relate: Annotated[bool, typer.Option("--relate", description="Infer the edges.")] = False,
    **settings: Any,
) -> None:
    """Create a scene from the nodes in a JSON file."""
    if settings["llm"] and not relate:
        raise typer.BadParameter("it requires --relate", param_hint="--llm")
    start_time = time.monotonic()
    scene = funscene.import_graph(
        graph_path, output_directory, relate=relate, progress=TerminalProgress(), **settings
    )
    print_output(format_build_summary(scene, time.monotonic() - start_time))
