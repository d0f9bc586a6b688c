"""The `funscene` program: registers the commands, and prints expected errors without a traceback.

Commands import their dependencies when they run, so that `--help` does not import NumPy.
"""

import io
import sys
from typing import Annotated

import typer

from funscene.app.cli.batch_command import build_batch
from funscene.app.cli.build_commands import build_scene, import_graph
from funscene.app.cli.chat_commands import ask_question, run_chat
from funscene.app.cli.check_commands import check_capture, check_llm
from funscene.app.cli.demo_command import run_demo
from funscene.app.cli.edit_commands import add_edit, list_edits, undo_edit
from funscene.app.cli.eval_command import evaluate_scene
from funscene.app.cli.export_command import export_scene
from funscene.app.cli.robot_commands import align_frame, plan_task, run_task
from funscene.app.cli.serve_commands import serve_mcp, serve_page
from funscene.app.cli.terminal import print_diagnostic, print_output
from funscene.app.cli.trace_command import show_trace
from funscene.scene.errors import FunsceneError

SCENE_PANEL = "Query and edit a scene"
ROBOT_PANEL = "Robots"

app = typer.Typer(
    description=(
        "From a posed RGB-D scan to a graph of what operates what. Start with: funscene demo"
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They print local variables, which may hold an API key.
)
app.command("demo")(run_demo)
app.command("check")(check_capture)
app.command("build")(build_scene)
app.command("import")(import_graph)
app.command("export")(export_scene)
app.command("batch")(build_batch)
app.command("trace")(show_trace)
app.command("eval")(evaluate_scene)
app.command("check-llm")(check_llm)
app.command("serve", rich_help_panel=SCENE_PANEL)(serve_page)
app.command("ask", rich_help_panel=SCENE_PANEL)(ask_question)
app.command("chat", rich_help_panel=SCENE_PANEL)(run_chat)
app.command("tell", rich_help_panel=SCENE_PANEL)(add_edit)
app.command("edits", rich_help_panel=SCENE_PANEL)(list_edits)
app.command("undo", rich_help_panel=SCENE_PANEL)(undo_edit)
app.command("mcp", rich_help_panel=SCENE_PANEL)(serve_mcp)
app.command("plan", rich_help_panel=ROBOT_PANEL)(plan_task)
app.command("run", rich_help_panel=ROBOT_PANEL)(run_task)
app.command("align", rich_help_panel=ROBOT_PANEL)(align_frame)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print_output(f"funscene {version('funscene')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, description="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command in `sys.argv`. A `FunsceneError` or `OSError` exits with status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The terminal may be unable to encode a label.
    try:
        app()
    except FunsceneError as error:
        print_diagnostic(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        print_diagnostic(
            f"Error: {error.filename or 'A file'}: {error.strerror or error}. Check the path."
        )
        sys.exit(1)
