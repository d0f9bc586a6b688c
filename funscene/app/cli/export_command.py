"""`funscene export`."""

from pathlib import Path
from typing import Annotated

import typer

import funscene
from funscene.app.cli import options
from funscene.app.cli.terminal import TerminalProgress, print_output
from funscene.export.formats import SUFFIXES, export


def export_scene(
    scene_directory: options.SceneDirectory,
    output_path: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", description="The file to write.")
    ],
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            description=f"One of {', '.join(SUFFIXES)}. The default follows the file's suffix.",
        ),
    ] = None,
    frame: options.FrameName = None,
    capture: Annotated[
        Path | None,
        typer.Option(
            "--capture", metavar="CAPTURE", description="For a mesh: the scene's capture."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", description="Replace an existing file.")
    ] = False,
) -> None:
    """Write a scene as a web page, a 3D model, a graph or tables."""
    written_paths = export(
        funscene.load(scene_directory),
        output_path,
        format_name,
        frame,
        capture=capture,
        force=force,
        progress=TerminalProgress(),
    )
    print_output(f"Wrote {' and '.join(map(str, written_paths))}.")
