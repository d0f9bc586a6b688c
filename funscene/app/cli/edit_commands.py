"""`funscene tell`, `funscene edits` and `funscene undo`, which use a scene's edit log."""

import json
from typing import Annotated

import typer

import funscene
from funscene.app.cli import options
from funscene.app.cli.terminal import ask_confirmation, print_output
from funscene.scene.errors import RequestError


def add_edit(
    scene_directory: options.SceneDirectory,
    fact: Annotated[
        str, typer.Argument(metavar="FACT", description='"The left switch is for the fan".')
    ],
    skip_confirmation: options.YesFlag = False,
    models: options.ModelsDirectory = None,
) -> None:
    """Correct the graph. The edit persists across rebuilds, and can be undone."""
    scene = funscene.load(scene_directory, models=models)
    answer = scene.ask(fact)
    if answer.proposal is None:
        is_refusal = answer.text.endswith("Nothing was changed.")
        raise RequestError(
            answer.text if is_refusal else 'FACT is not a correction. Example: "n3 is for n7".'
        )
    if not (skip_confirmation or ask_confirmation(f"Store that {answer.proposal.summary}?")):
        raise RequestError("Not confirmed, so nothing was changed. --yes confirms.")
    scene.apply(answer.proposal)
    print_output(f"Stored as {answer.proposal.id}: {answer.proposal.summary}.")


def list_edits(scene_directory: options.SceneDirectory, as_json: options.JsonFlag = False) -> None:
    """List the active edits, from users and from robots."""
    from funscene.store.edit_replay import describe_unmatched_edits

    scene = funscene.load(scene_directory)
    edits = scene.edits()
    if as_json:
        print_output(json.dumps([edit.model_dump(exclude_none=True) for edit in edits]))
        return
    lines = [f"{edit.id}  {edit.time}  {edit.source:<5}  {edit.summary}" for edit in edits]
    lines += describe_unmatched_edits(scene.graph, edits)
    print_output("\n".join(lines) or "Nothing was told or tried.")


def undo_edit(
    scene_directory: options.SceneDirectory,
    edit_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", description="By default the latest.")
    ] = None,
) -> None:
    """Undo an edit."""
    print_output(f"Done: {funscene.load(scene_directory).undo(edit_id).summary}.")
