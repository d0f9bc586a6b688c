"""`funscene ask` and `funscene chat`."""

import json
from contextlib import suppress
from typing import Annotated, Any

import typer

import funscene
from funscene.app.cli import options
from funscene.app.cli.terminal import (
    print_diagnostic,
    print_output,
    print_output_chunk,
    read_input_line,
)
from funscene.scene.errors import FunsceneError

EXIT_COMMANDS = ("quit", "exit", "/quit", "/exit")


@options.add_setting_options("llm", "base_url", "timeout", "models", "config")
def ask_question(
    scene_directory: options.SceneDirectory,
    question: Annotated[str, typer.Argument(metavar="QUESTION", description="In plain English.")],
    as_json: options.JsonFlag = False,
    frame: options.FrameName = None,
    **settings: Any,
) -> None:
    """Ask what to operate, how, and where."""
    answer = funscene.load(scene_directory, **settings).ask(question, frame=frame)
    if answer.proposal:
        answer.text = (
            f"Nothing was changed. To store that {answer.proposal.summary}, use: funscene tell"
        )
    print_output(json.dumps(answer.model_dump(exclude_none=True)) if as_json else answer.text)


@options.add_setting_options(
    "llm", "base_url", "vlm", "vlm_base_url", "timeout", "models", "config"
)
def run_chat(
    scene_directory: options.SceneDirectory, frame: options.FrameName = None, **settings: Any
) -> None:
    """Start an interactive conversation: ask, plan and correct."""
    scene = funscene.load(scene_directory, **settings)
    scene.store.snapshot.get_transform(frame)  # Rejects an unknown frame before the first prompt.
    conversation = scene.conversation()
    print_diagnostic(
        'Ask how, where or how many; say "plan ..." for a robot\'s '
        'steps; or correct me. "quit" ends.'
    )
    with suppress(KeyboardInterrupt):
        while (line := read_input_line("\n> ")) is not None and line not in EXIT_COMMANDS:
            if not line:
                continue
            try:
                conversation.ask(line, frame=frame, on_text=print_output_chunk)
                print_output("")
            except FunsceneError as error:
                print_diagnostic(f"Error: {error}")
