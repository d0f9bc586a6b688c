"""`funscene check` and `funscene check-llm`, which validate the inputs of a build."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from funscene.app.cli import options
from funscene.app.cli.terminal import TerminalProgress, print_output
from funscene.scene.errors import CaptureError


@options.add_setting_options("config", *options.CAPTURE_OPTIONS)
def check_capture(
    capture: options.CapturePath,
    as_json: options.JsonFlag = False,
    image_path: Annotated[
        Path | None,
        typer.Option(
            "--draw", metavar="FILE.png", description="Draw the camera path over the room."
        ),
    ] = None,
    **settings: Any,
) -> None:
    """Validate a capture's layout, depth and poses. Loads no model."""
    from funscene.capture.reader_registry import open_capture
    from funscene.capture.validation import validate_capture
    from funscene.scene.settings import resolve_settings
    from funscene.visualization.camera_path import draw_camera_path

    if image_path and image_path.suffix.lower() != ".png":
        raise typer.BadParameter("it must be a .png file", param_hint="--draw")
    fields: dict[str, Any]
    try:
        capture_options = resolve_settings(**settings).capture_options
        report = validate_capture(
            open_capture(capture, capture_options), TerminalProgress(), for_build=False
        )
        fields = report.to_dict()
        if image_path:
            draw_camera_path(report).save(image_path, "PNG")
    except CaptureError as error:
        if not as_json:
            raise
        fields = {"layout": None, "frames": 0, "up": None, "problems": [str(error)], "warnings": []}
    print_output(json.dumps(fields) if as_json else _format_capture_report(fields))
    raise typer.Exit(1 if fields["problems"] else 0)


def _format_capture_report(fields: dict[str, Any]) -> str:
    lines = [
        f"Layout: {fields['layout']}",
        f"Frames: {fields['frames']}, {'x'.join(map(str, fields['size']))}",
        f"Up:     {list(fields['up'])}",
        *(f"Warning: {warning}" for warning in fields["warnings"]),
        *(f"Problem: {problem}" for problem in fields["problems"]),
    ]
    if not fields["problems"]:
        lines.append("No problem was found.")
    return "\n".join(lines)


@options.add_setting_options(
    "llm", "base_url", "vlm", "vlm_base_url", "timeout", "models", "config"
)
def check_llm(**settings: Any) -> None:
    """Test whether a model supports tool calls, structured output and image input."""
    from funscene.agent.build.capabilities import probe_model_capabilities
    from funscene.scene.settings import resolve_settings

    has_failure = False
    for capability, error_message in probe_model_capabilities(resolve_settings(**settings)):
        print_output(
            f"{capability}: no. {error_message}" if error_message else f"{capability}: yes"
        )
        has_failure |= error_message is not None
    raise typer.Exit(1 if has_failure else 0)
