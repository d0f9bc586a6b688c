"""The executors that `funscene run --robot` names, and the prompts for a human operator."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from funscene.app.cli.terminal import ask_confirmation, print_diagnostic, read_input_line
from funscene.scene.errors import RequestError

if TYPE_CHECKING:
    from funscene.api import Scene
    from funscene.robot.executor import Executor
    from funscene.robot.observers import StateChange
    from funscene.scene.graph import Node
    from funscene.scene.plan import PlanStep

SIMULATED_EXECUTOR = "funscene.sim.executor:KitchenArm"


@contextmanager
def open_executor(name: str, video_path: Path | None, scene: Scene) -> Generator[Executor]:
    """Yield the executor for `name`: `sim`, `person` or `MODULE:NAME`. Close it afterwards.

    `video_path` is passed to the factory as `video`. `scene` supplies the node names for prompts.
    """
    from funscene.robot.human_executor import HumanExecutor

    def ask_to_perform_step(step: PlanStep) -> bool:
        (node,) = scene.store.snapshot.graph_index.get_nodes([step.node])
        target = f"{node.description or node.label} ({node.id})"
        note = f", {step.note}" if step.note else ""
        return ask_confirmation(f"Please {step.skill} the {target}{note}. Done?")

    if name == "person":
        yield HumanExecutor(ask_to_perform_step)
        return
    module_name, _, factory_name = (SIMULATED_EXECUTOR if name == "sim" else name).partition(":")
    try:
        factory = getattr(import_module(module_name), factory_name)
    except (ImportError, AttributeError, ValueError) as error:
        hint = (
            "In funscene's directory, run: pip install '.[simulation]'"
            if name == "sim"
            else "--robot must be sim, person or MODULE:NAME, with the module on PYTHONPATH."
        )
        raise RequestError(f"Cannot load the robot {name}: {error}.\n{hint}") from error
    executor = factory(video=video_path) if video_path else factory()
    if hasattr(executor, "close"):
        with closing(executor):
            yield executor
    else:
        yield executor


def ask_for_state_changes(nodes: Sequence[Node]) -> dict[str, StateChange]:
    """Ask the user which of `nodes` changed state, and return each change by node id."""
    for node in nodes:
        print_diagnostic(f"  {node.id}: {node.description or node.label}")
    node_ids = {node.id for node in nodes}
    while True:
        reply = read_input_line('Which changed? Give ids, then "off" if they went off; or "none": ')
        tokens = re.findall(r"[^\s,]+", reply or "none")
        if set(tokens) <= node_ids | {"none", "on", "off"}:
            change: StateChange = "off" if "off" in tokens else "on"
            return {token: change for token in tokens if token in node_ids}
