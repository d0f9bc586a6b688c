"""`funscene eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from funscene.app.cli import options
from funscene.app.cli.eval_view import format_metric_tables, format_question_tables
from funscene.app.cli.terminal import print_output


def evaluate_scene(
    scene_path: Annotated[
        Path, typer.Argument(metavar="SCENE", description="A scene, or a directory of scenes.")
    ],
    truth_path: Annotated[
        Path,
        typer.Argument(
            metavar="TRUTH",
            description="A graph, labeled points, a benchmark's root, or questions (.jsonl).",
        ),
    ],
    as_json: options.JsonFlag = False,
    scene_id: Annotated[
        str | None, typer.Option("--id", description="The scene's name in the ground truth.")
    ] = None,
    video: Annotated[
        str | None, typer.Option(description="Which SceneFun3D video was built.")
    ] = None,
    tolerance_m: Annotated[
        float | None,
        typer.Option(
            "--tolerance",
            metavar="METRES",
            ge=0.001,
            description="An element's maximum position error.",
        ),
    ] = None,
    paper: Annotated[
        bool | None, typer.Option(description="Also compute the paper's metric.")
    ] = None,
    label_encoder: Annotated[
        str | None, typer.Option(metavar="MODEL", description="Replaces CLIP.")
    ] = None,
    relation_encoder: Annotated[
        str | None, typer.Option(metavar="MODEL", description="Replaces BERT.")
    ] = None,
    models: options.ModelsDirectory = None,
) -> None:
    """Evaluate a scene against ground truth."""
    from funscene.evaluation.evaluate import evaluate_scenes
    from funscene.evaluation.questions import score_questions
    from funscene.scene.settings import resolve_models_directory

    if truth_path.suffix.lower() == ".jsonl":
        report = score_questions(scene_path, truth_path, resolve_models_directory(models))
        format_tables = format_question_tables
    else:
        report = evaluate_scenes(
            scene_path,
            truth_path,
            scene_id=scene_id,
            video=video,
            tolerance_m=tolerance_m,
            paper=paper,
            label_encoder=label_encoder,
            relation_encoder=relation_encoder,
            models=resolve_models_directory(models),
        )
        format_tables = format_metric_tables
    print_output(json.dumps(report) if as_json else "\n".join(format_tables(report)))
