"""Converts grounded requests into a robot's typed goals."""

import re
from collections.abc import Callable, Sequence

from funscene.ontology.categories import get_category
from funscene.qa.request import GroundingResult
from funscene.qa.response_templates import ResponseFormatter
from funscene.relations.graph_index import GraphIndex
from funscene.scene.errors import RequestError
from funscene.scene.formatting import format_node_name
from funscene.scene.plan import MAX_ATTEMPTS, MAX_GOALS, Goal
from funscene.scene.transform import Transform

EXPLORATION_PATTERN = (
    r"\b(learn|find out|work out|figure out|discover|test|try out)\b.*\b(wiring|wired|switch)\b"
)
UNSUPPORTED_VERBS = (
    "bring", "fetch", "carry", "clean", "wipe", "move", "paint", "fix", "repair", "break"
)  # fmt: skip


def is_exploration_request(words: Sequence[str]) -> bool:
    """Return whether the tokens `words` ask the robot to learn the wiring by trying switches."""
    return bool(re.search(EXPLORATION_PATTERN, " ".join(words)))


def select_goals(
    parts: Sequence[GroundingResult],
    layout: GraphIndex,
    frame: Transform,
    is_reachable: Callable[[Goal], bool],
) -> tuple[list[Goal], list[str]]:
    """Return the goals of the grounded clauses `parts`, and remarks for the user."""
    remarks: list[str] = []
    goals = [
        goal
        for found in parts
        for goal in _select_clause_goals(found, layout, frame, is_reachable, remarks)
    ]
    # "Grab the handle and open the door" is one goal.
    kept = [
        goal
        for goal, following in zip(goals, [*goals[1:], None], strict=True)
        if not (
            following
            and following.element == goal.element
            and goal.action in ("use", following.action)
        )
    ]
    for node in layout.get_nodes(goal.element for goal in kept):
        if node.kind != "element":
            raise RequestError(f"{node.id} is a {node.label}, which no hand operates.")
    return kept, remarks


def _select_clause_goals(
    found: GroundingResult,
    layout: GraphIndex,
    frame: Transform,
    is_reachable: Callable[[Goal], bool],
    remarks: list[str],
) -> list[Goal]:
    request, nodes = found.request, layout.nodes
    if not found.node_ids and request.intent != "list":
        raise RequestError(f"I found {found.missing_entity}.")
    if request.intent != "operate":
        raise RequestError("That is a question, not a task. Use: funscene ask")
    if found.caveat:
        raise RequestError(found.caveat)
    if not found.edges and nodes[found.node_ids[0]].kind == "object":
        raise RequestError(ResponseFormatter(layout, frame).format_missing_edge(found))
    verb = request.tokens[0] if request.tokens[0] != "please" else request.tokens[1]
    if verb in UNSUPPORTED_VERBS:
        raise RequestError(f"I can operate handles, knobs and switches, but not {verb} things.")
    if all(reference.role == "element" for reference in request.subject):
        turns = re.search(r"\b(turn|rotate|twist)\b(?! o)", request.text) and found.action not in (
            "open",
            "close",
        )
        best = [
            n
            for n in found.node_ids[:MAX_GOALS]
            if found.match_scores[n] > found.match_scores[found.node_ids[0]] - 0.01
        ]
        ranked = [
            n
            for n in dict.fromkeys(e.element for e in found.edges[: found.tied_edge_count])
            if n in best
        ]
        options = []
        for element in ranked or best:
            is_knob = get_category(nodes[element].label, "element").name == "knob"
            relation = "rotate" if turns and is_knob else ""
            options.append(Goal(action=found.action, element=element, relation=relation))
    else:
        by_object: dict[str, list[Goal]] = {}
        for edge in found.edges[: found.tied_edge_count]:
            goal = Goal(action=found.action, element=edge.element, object=edge.object)
            by_object.setdefault(edge.object, []).append(goal)
        options = [
            next((g for g in goals if is_reachable(g)), goals[0]) if len(goals) > 1 else goals[0]
            for goals in list(by_object.values())[: MAX_GOALS + 1]
        ]
    if {"all", "every", "both"} & set(request.tokens):
        return options
    chosen = next((g for g in options[:MAX_ATTEMPTS] if is_reachable(g)), options[0])
    if len(options) > 1:
        others = ", ".join(
            format_node_name(nodes[g.object or g.element])
            for g in options[:MAX_ATTEMPTS]
            if g is not chosen
        )
        remarks.append(f"Others fit the words too: {others}. Name one by its place or its id.")
    return [chosen]
