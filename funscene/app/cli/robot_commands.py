"""`funscene plan`, `funscene run` and `funscene align`."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

import funscene
from funscene.app.cli import options
from funscene.app.cli.executors import ask_for_state_changes, open_executor
from funscene.app.cli.robot_arguments import parse_numbers_option, read_plan
from funscene.app.cli.terminal import ask_confirmation, print_diagnostic, print_output


@options.add_setting_options("llm", "base_url", "timeout", "models", "config")
def plan_task(
    scene_directory: options.SceneDirectory,
    task: Annotated[
        str,
        typer.Argument(metavar="TASK", description="In plain English; it may have several parts."),
    ],
    as_json: options.JsonFlag = False,
    frame: options.FrameName = None,
    reach_m: Annotated[
        float | None,
        typer.Option(
            "--reach",
            metavar="METRES",
            ge=0.01,
            le=10,
            description="Measured from the base's center.",
        ),
    ] = None,
    radius_m: Annotated[
        float | None,
        typer.Option("--radius", metavar="METRES", ge=0, le=5, description="The base's radius."),
    ] = None,
    max_height_m: Annotated[
        float | None,
        typer.Option(
            "--highest",
            metavar="METRES",
            ge=0.01,
            le=50,
            description="The gripper's maximum height.",
        ),
    ] = None,
    bag_directory: Annotated[
        Path | None,
        typer.Option(
            "--rosbag", metavar="DIRECTORY", description="Also write the plan as a ROS 2 bag."
        ),
    ] = None,
    **settings: Any,
) -> None:
    """Plan a robot's steps for a task, without executing them."""
    scene = funscene.load(scene_directory, **settings)
    dimensions = {"reach_m": reach_m, "radius_m": radius_m, "highest_m": max_height_m}
    provided_dimensions = {
        name: value
        for name, value in dimensions.items()
        if value is not None and not math.isnan(value)
    }
    plan = scene.plan(task, frame=frame, robot=funscene.Robot(**provided_dimensions))
    if bag_directory and plan.steps:
        from funscene.export.ros import write_bag

        write_bag(bag_directory, scene.graph, scene.store.snapshot.get_transform(frame), plan)
    print_output(json.dumps(plan.model_dump(exclude_none=True)) if as_json else plan.text)
    raise typer.Exit(0 if plan.steps else 1)


@options.add_setting_options("llm", "base_url", "models")
def run_task(
    scene_directory: options.SceneDirectory,
    task: Annotated[
        str,
        typer.Argument(metavar="TASK|PLAN.json", description="Text, or the output of plan --json."),
    ],
    executor_name: Annotated[
        str,
        typer.Option(
            "--robot",
            metavar="sim|person|MODULE:NAME",
            description="The simulated kitchen's arm, you, or your own executor.",
        ),
    ],
    skip_confirmation: options.YesFlag = False,
    ask_user: Annotated[
        bool, typer.Option("--ask-me", description="Ask me what each switch did.")
    ] = False,
    video_path: Annotated[
        Path | None,
        typer.Option("--video", metavar="FILE", description="With sim: save an .mp4 or .gif."),
    ] = None,
    frame: options.FrameName = None,
    as_json: options.JsonFlag = False,
    **settings: Any,
) -> None:
    """Execute a task after confirmation, and update the graph from what is observed."""
    from funscene.robot.executor import CameraProvider
    from funscene.robot.observers import HumanObserver

    is_simulated = executor_name == "sim"
    if (is_simulated and frame) or (video_path and not is_simulated):
        raise typer.BadParameter("--video requires --robot sim, which takes no --frame")
    scene = funscene.load(scene_directory, **settings)

    def confirm_plan(plan: funscene.Plan) -> bool:
        print_diagnostic(plan.text)
        return skip_confirmation or ask_confirmation("Go ahead?")

    task_or_plan = read_plan(Path(task)) if task.lower().endswith(".json") else task
    with open_executor(executor_name, video_path, scene) as executor:
        observer = None
        if ask_user or (executor_name == "person" and not isinstance(executor, CameraProvider)):
            observer = HumanObserver(ask_for_state_changes)
        report = scene.execute(
            task_or_plan, executor, confirm=confirm_plan, observer=observer, frame=frame
        )
    print_output(json.dumps(report.model_dump(exclude_none=True)) if as_json else report.text)
    raise typer.Exit(0 if report.ok else 1)


def align_frame(
    scene_directory: options.SceneDirectory,
    name: Annotated[
        str, typer.Argument(metavar="[NAME]", description="The robot frame's name.")
    ] = "map",
    matrix: Annotated[
        str | None,
        typer.Option(metavar="FILE|NUMBERS", description="4x4, from the scene to that frame."),
    ] = None,
    pairs: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|NUMBERS",
            description="3 or more of: x y z in the scene, x y z in that frame.",
        ),
    ] = None,
    cloud: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="The robot's point cloud, as PLY or PCD."),
    ] = None,
) -> None:
    """Store the transform from the scan's frame to a robot's."""
    alignment = funscene.load(scene_directory).align(
        name, matrix=parse_numbers_option(matrix), pairs=parse_numbers_option(pairs), cloud=cloud
    )
    accuracy = "" if alignment.error_m is None else f", to within {100 * alignment.error_m:.1f} cm"
    print_output(f"Stored the frame {name}{accuracy}. Use it with --frame {name}.")
    for row in alignment.matrix:
        print_output(" ".join(f"{value:10.4f}" for value in row))
