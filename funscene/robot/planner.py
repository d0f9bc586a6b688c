"""Converts typed goals into a validated plan."""

from collections.abc import Mapping, Sequence

import numpy as np

from funscene.ontology.categories import get_category
from funscene.robot.base_placement import OutOfReachError, select_base_pose
from funscene.robot.plan_text import format_plan_lines
from funscene.robot.skills import GraspPose, SkillContext, create_skill_steps
from funscene.robot.validation import compute_step_path, validate_plan
from funscene.scene.errors import RequestError
from funscene.scene.formatting import format_node_name
from funscene.scene.geometry import matrix_to_quaternion, normalize_vectors
from funscene.scene.graph import Edge, Node, round_vector
from funscene.scene.plan import (
    HIGH_CONFIDENCE_THRESHOLD,
    MAX_ATTEMPTS,
    MAX_GOALS,
    Goal,
    Plan,
    PlanStep,
    Robot,
)
from funscene.scene.transform import Transform
from funscene.store.scene_store import SceneSnapshot

# The relation of an element that has no edge, by category. Any other category is pressed.
DEFAULT_RELATIONS = {
    "knob": "rotate",
    "tap": "rotate",
    "thermostat": "rotate",
    "handle": "pull to open",
}

# The ids of the elements that were left open, each with its last grasp pose if that is known.
type ArticulationState = Mapping[str, GraspPose | None]


class Planner:
    """Plans for `robot` in `scene`, starting from `articulation_state`, with output in `frame`."""

    def __init__(
        self,
        scene: SceneSnapshot,
        robot: Robot,
        frame: Transform,
        articulation_state: ArticulationState | None = None,
    ) -> None:
        self._scene = scene
        self._graph_index = scene.graph_index
        self._robot = robot
        self._frame = frame
        self._articulation_state = dict(articulation_state or {})
        self._base_position_cache: dict[tuple[str, bytes], np.ndarray] = {}

    def plan_goals(self, task: str, goals: Sequence[Goal], remarks: Sequence[str] = ()) -> Plan:
        """Return the plan that achieves `goals` in order, with `remarks` appended to its text.

        Raises `RequestError` if a goal is invalid or out of reach.
        """
        if not 0 < len(goals) <= MAX_GOALS:
            raise RequestError(f"A plan has 1 to {MAX_GOALS} goals.")
        validate_plan(Plan(task=task, text="", goals=list(goals)), self._graph_index, self._robot)
        goals = [self._complete_goal(goal) for goal in goals]
        predicted_state = dict(self._articulation_state)
        steps: list[PlanStep] = []
        for goal_index, goal in enumerate(goals):
            goal_steps = self._plan_steps_from_state(goal, predicted_state)
            skills = {step.skill for step in goal_steps}
            if "push" in skills:
                predicted_state.pop(goal.element, None)
            elif "pull" in skills:
                predicted_state[goal.element] = None
            steps += [step.model_copy(update={"goal": goal_index}) for step in goal_steps]
        plan = Plan(task=task, frame=self._frame.name, text="", goals=goals, steps=steps)
        validate_plan(plan, self._graph_index, self._robot, frozenset(self._articulation_state))
        lines = format_plan_lines(plan, self._graph_index.nodes, self._frame)
        plan.text = "\n".join([*lines, *remarks, *_list_knob_warnings(plan)])
        plan.steps = [self._frame.transform_step(step) for step in steps]
        return plan

    def plan_steps(self, goal: Goal) -> list[PlanStep]:
        """Return the steps of `goal` in the capture's frame, starting with `navigate`.

        `goal.relation` must be set. Raises `RequestError` if the element is out of reach.
        """
        return self._plan_steps_from_state(goal, self._articulation_state)

    def is_goal_reachable(self, goal: Goal) -> bool:
        """Return whether a base position exists for `goal`, whose relation may be unset."""
        return self._can_plan_steps(self._complete_goal(goal))

    def list_exploration_goals(self) -> list[Goal]:
        """Return a goal for each reachable light switch that has only low-confidence edges.

        If none is reachable, one is still returned, so that planning it reports the cause.
        """
        goals = [
            Goal(action="on", element=node.id, relation="press", explores=True)
            for node in self._graph_index.graph.nodes
            if self._is_uncertain_switch(node)
        ]
        if not goals:
            raise RequestError("There is no switch whose wiring is in doubt.")
        return [goal for goal in goals if self._can_plan_steps(goal)][:MAX_GOALS] or goals[:1]

    def _plan_steps_from_state(self, goal: Goal, state: ArticulationState) -> list[PlanStep]:
        graph_index = self._graph_index
        element = graph_index.nodes[goal.element]
        edge = self._find_edge(goal)
        context = SkillContext(
            action=goal.action,
            element=element,
            target=graph_index.nodes[edge.object] if edge else None,
            relation=goal.relation,
            surface_normal=graph_index.get_normal(element.id),
            up=graph_index.up,
            is_open=element.id in state,
            last_grasp_pose=state.get(element.id),
        )
        steps = create_skill_steps(context)
        path = np.vstack([compute_step_path(step) for step in steps])
        navigate_step = self._create_navigate_step(element, path)
        return [
            step.model_copy(update={"stand": navigate_step.position})
            for step in (navigate_step, *steps)
        ]

    def _create_navigate_step(self, element: Node, path: np.ndarray) -> PlanStep:
        up = self._graph_index.up
        base_position = self._get_base_position(element, path)
        offset = path[0] - base_position
        heading = normalize_vectors(offset - (offset @ up) * up)
        base_rotation = np.column_stack([heading, np.cross(up, heading), up])
        return PlanStep(
            skill="navigate",
            node=element.id,
            position=round_vector(base_position),
            orientation=round_vector(matrix_to_quaternion(base_rotation)),
            direction=round_vector(heading),
        )

    def _get_base_position(self, element: Node, path: np.ndarray) -> np.ndarray:
        key = (element.id, path.tobytes())
        if key not in self._base_position_cache:
            is_mobile = self._robot.shoulder is None
            cloud_xyz = self._scene.cloud["xyz"] if is_mobile else np.zeros((0, 3))
            try:
                self._base_position_cache[key] = select_base_pose(
                    self._graph_index, cloud_xyz, element.id, path, self._robot
                )
            except OutOfReachError as error:
                element_name = format_node_name(element)
                raise RequestError(f"The {element_name} is out of reach: {error}.") from None
        return self._base_position_cache[key]

    def _find_edge(self, goal: Goal) -> Edge | None:
        edges = self._graph_index.edges_by_node[goal.element]
        return next((edge for edge in edges if goal.object in (None, edge.object)), None)

    def _complete_goal(self, goal: Goal) -> Goal:
        """Copy `goal` with a default relation, and the graph's confidence and fallbacks.

        The graph's values replace any that the caller supplied.
        """
        edge = self._find_edge(goal)
        category_name = get_category(self._graph_index.nodes[goal.element].label, "element").name
        default_relation = edge.relation if edge else DEFAULT_RELATIONS.get(category_name, "press")
        relation = goal.relation or default_relation
        goal = goal.model_copy(update={"relation": relation, "fallbacks": []})
        if edge and goal.object:
            goal.confidence = edge.confidence
            is_inferred_wiring = edge.kind == "remote" and edge.source == "inferred"
            if is_inferred_wiring and category_name == "light switch":
                goal.fallbacks = self._list_fallback_ids(goal, edge)
        return goal

    def _list_fallback_ids(self, goal: Goal, edge: Edge) -> list[str]:
        """Return the other reachable elements that have the relation of `edge` to its object."""
        candidate_ids = [
            other.element
            for other in self._graph_index.edges_by_node[edge.object]
            if other.element != goal.element and other.relation == edge.relation
        ]
        return [
            element_id
            for element_id in candidate_ids[: MAX_ATTEMPTS - 1]
            if self._can_plan_steps(goal.model_copy(update={"element": element_id}))
        ]

    def _can_plan_steps(self, goal: Goal) -> bool:
        try:
            return bool(self.plan_steps(goal))
        except RequestError:
            return False

    def _is_uncertain_switch(self, node: Node) -> bool:
        if node.kind != "element" or get_category(node.label, "element").name != "light switch":
            return False
        edges = self._graph_index.edges_by_node[node.id]
        return 0 < max((edge.confidence for edge in edges), default=0) < HIGH_CONFIDENCE_THRESHOLD


def _list_knob_warnings(plan: Plan) -> list[str]:
    """Return a warning if `plan` turns off a knob whose current setting is unknown."""
    knob_ids = {
        step.node
        for step in plan.steps
        if step.skill == "probe" and step.arc and plan.goals[step.goal].action == "off"
    }
    if not knob_ids:
        return []
    return [
        f"A scan does not show how {', '.join(sorted(knob_ids))} is set. "
        "If it is off already, this would turn it on."
    ]
