"""Evaluate the simulated arm in the demo kitchen: ten natural-language tasks, and all six wirings.

funscene build funscene/app/demo_capture -o SCENE --example "knob:frame-000029:336,252,370,286"
python -m benchmarks.arm_tasks SCENE
"""

import argparse
import math
import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import funscene
from funscene.sim.executor import KitchenArm
from funscene.sim.lamps import LAMPS, SWITCH_POSITIONS
from simulation.kitchen_state import KitchenState, read_kitchen_state

# Task text -> success predicate. Thresholds are in radians, or meters for the sliding door.
TASKS: dict[str, Callable[[KitchenState], bool]] = {
    "Open the microwave": lambda state: state.joint_displacements["microwave_door"] > 0.6,
    "I want to put my soup in the microwave": lambda state: (
        state.joint_displacements["microwave_door"] > 0.6
    ),
    "Open the third cupboard from the left": lambda state: (
        state.joint_displacements["sliding_door"] > 0.1
    ),
    "Open the right cabinet door above the microwave": lambda state: (
        state.joint_displacements["right_hinged_door"] > 0.6
    ),
    "Turn the bottom right knob": lambda state: state.joint_displacements["knob_1"] > 0.6,
    "Rotate the top left knob": lambda state: state.joint_displacements["knob_4"] > 0.6,
    "Press the middle light switch": lambda state: state.joint_displacements["switch_1"] > 0.15,
    "Turn on the floor lamp": lambda state: _is_only_lamp_on(state, "floor_lamp"),
    "Switch on the lamp nearest the sink": lambda state: _is_only_lamp_on(state, "table_lamp"),
    "Turn on the pendant and open the microwave": lambda state: (
        _is_only_lamp_on(state, "pendant") and state.joint_displacements["microwave_door"] > 0.6
    ),
}
LAMP_PHRASES = {
    "floor_lamp": "the floor lamp",
    "table_lamp": "the table lamp",
    "pendant": "the pendant",
}
LAMP_XY = {"floor_lamp": (-0.54, -1.1), "table_lamp": (1.05, 0.48), "pendant": (1.85, 0.1)}
MAX_SWITCH_DISTANCE_M = 0.05


class WiringResult(NamedTuple):
    """The result of discovering which switch operates which lamp."""

    trial_count: int
    is_correct: bool  # the most confident edge of every switch is the true one
    min_confidence: float  # over those edges
    succeeds_on_first_trial: bool  # afterward, each lamp is turned on with one trial


def _is_only_lamp_on(state: KitchenState, lamp: str) -> bool:
    return {name for name, is_on in state.lamp_states.items() if is_on} == {lamp}


def infer_wiring(scene: funscene.Scene) -> tuple[tuple[str, ...], float]:
    """Return the most probable lamp of each switch in `scene`, and the minimum edge confidence.

    Lamps have the simulator's names, and are in the order of `SWITCH_POSITIONS`.
    """
    centers = {node.id: node.center for node in scene.nodes}
    lamps = []
    confidences = []
    for position in SWITCH_POSITIONS:
        switch_edges = [
            edge
            for edge in scene.edges
            if math.dist(centers[edge.element], position) < MAX_SWITCH_DISTANCE_M
        ]
        best_edge = max(switch_edges, key=lambda edge: edge.confidence)
        target_xy = centers[best_edge.object][:2]
        lamps.append(min(LAMP_XY, key=lambda lamp: math.dist(LAMP_XY[lamp], target_xy)))
        confidences.append(best_edge.confidence)
    return tuple(lamps), min(confidences)


def evaluate_wiring_discovery(scene_directory: Path, wiring: tuple[str, ...]) -> WiringResult:
    """Have the arm discover `wiring`, the lamp of each switch, and then turn on each lamp.

    The trials are stored as edits in `scene_directory`.
    """
    scene = funscene.load(scene_directory)
    with closing(KitchenArm(wiring)) as arm:
        discovery_report = scene.execute("Find out what the switches do", arm, confirm=True)
    inferred_wiring, min_confidence = infer_wiring(scene)
    succeeds_on_first_trial = True
    for lamp in reversed(wiring):
        with closing(KitchenArm(wiring)) as arm:
            task = f"Turn on {LAMP_PHRASES[lamp]}"
            report = funscene.load(scene_directory).execute(task, arm, confirm=True)
            if len(report.tried) != 1 or not _is_only_lamp_on(read_kitchen_state(arm), lamp):
                succeeds_on_first_trial = False
    return WiringResult(
        len(discovery_report.tried),
        inferred_wiring == wiring,
        min_confidence,
        succeeds_on_first_trial,
    )


def main() -> None:
    """Run each task and each wiring on its own copy of the scene, and print the results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    scene_directory = parser.parse_args().scene
    with tempfile.TemporaryDirectory() as temporary_directory:

        def copy_scene() -> Path:
            destination = tempfile.mkdtemp(dir=temporary_directory)
            return Path(shutil.copytree(scene_directory, destination, dirs_exist_ok=True))

        success_count = 0
        for task, is_task_complete in TASKS.items():
            with closing(KitchenArm()) as arm:
                report = funscene.load(copy_scene()).execute(task, arm, confirm=True)
                is_success = is_task_complete(read_kitchen_state(arm))
            if is_success:
                success_count += 1
            status = "done" if is_success else "FAILED"
            print(f"{status:<6} {task}  [{report.text.splitlines()[-1]}]")
        print(f"{success_count} of {len(TASKS)} tasks")
        for wiring in permutations(LAMPS):
            result = evaluate_wiring_discovery(copy_scene(), wiring)
            print(
                f"{wiring}: {result.trial_count} trials, correct {result.is_correct}, confidence "
                f"{result.min_confidence:.2f}, first-trial success {result.succeeds_on_first_trial}"
            )


if __name__ == "__main__":
    main()
