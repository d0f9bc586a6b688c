"""Formats a plan as text for the user to confirm."""

import math
from collections.abc import Iterator, Mapping

from funscene.scene.formatting import format_node_name, format_position
from funscene.scene.graph import Node
from funscene.scene.plan import HIGH_CONFIDENCE_THRESHOLD, Goal, Plan, PlanStep
from funscene.scene.transform import Transform


def format_plan_lines(plan: Plan, nodes: Mapping[str, Node], frame: Transform) -> Iterator[str]:
    """Yield a heading for each goal and a numbered line for each step.

    The steps of `plan` are in the capture's frame, and their positions are printed in `frame`.
    """
    for number, step in enumerate(plan.steps, 1):
        position = format_position(step.position, frame)
        if step.skill == "navigate":
            goal = plan.goals[step.goal]
            yield _format_heading(goal, format_node_name(nodes[goal.object or goal.element]))
            yield f"  {number}. Stand at {position}"
        else:
            element_name = format_node_name(nodes[step.node])
            instruction = f"{step.skill.capitalize()} the {element_name} at {position}"
            clauses = filter(None, [instruction, _format_motion(step), step.note])
            yield f"  {number}. {', '.join(clauses)}"


def format_goal(goal: Goal, target_name: str) -> str:
    """Return `goal` as a lowercase command, such as "turn on the <target_name>"."""
    verb = goal.action if goal.action in ("open", "close", "use") else f"turn {goal.action}"
    return f"{verb} the {target_name}"


def _format_motion(step: PlanStep) -> str:
    if step.skill == "probe":
        return "which way it gives"
    if step.skill == "release":
        return ""
    if step.arc:
        return f"{math.degrees(step.arc.angle_rad):.0f} degrees"
    return f"{100 * step.travel_m:.0f} cm" if step.travel_m else ""


def _format_heading(goal: Goal, target_name: str) -> str:
    if goal.explores:
        return f"Try the {target_name} and put it back, unless earlier tries tell what it does:"
    heading = format_goal(goal, target_name)
    if goal.confidence < HIGH_CONFIDENCE_THRESHOLD:
        noun = "switch" if goal.fallbacks else "element"
        heading += f" ({goal.confidence:.0%} sure of this {noun})"
    if goal.fallbacks:
        heading += f", and if need be try {', '.join(goal.fallbacks)}"
    return f"{heading[0].upper()}{heading[1:]}:"
