"""Task execution as a LangGraph graph: plan, confirm, and then a loop of act, observe, update."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from funscene.agent.task.learning import (
    create_motion_edits,
    create_wiring_edits,
    list_nodes_to_observe,
)
from funscene.memory.trace import Trace
from funscene.models.privacy import disable_langsmith_tracing
from funscene.robot.executor import Executor, Outcome
from funscene.robot.observers import Observer, StateChange
from funscene.robot.plan_text import format_goal
from funscene.robot.planner import Planner
from funscene.robot.skills import GraspPose, apply_probe_result
from funscene.robot.validation import validate_plan
from funscene.scene.edits import Anchor, Edit
from funscene.scene.errors import RequestError
from funscene.scene.formatting import format_node_name
from funscene.scene.graph import Node, Vector
from funscene.scene.plan import HIGH_CONFIDENCE_THRESHOLD, Action, Goal, Plan, PlanStep
from funscene.scene.transform import Transform
from funscene.store.edit_replay import find_anchored_node
from funscene.store.scene_store import SceneSnapshot, SceneStore

RECURSION_LIMIT = 2000
INVERSE_ACTIONS: dict[Action, Action] = {
    "on": "off",
    "use": "off",
    "up": "down",
    "off": "on",
    "down": "up",
}


class Report(BaseModel):
    """The result of executing `plan`. `ok` is whether every goal was completed."""

    ok: bool
    text: str
    plan: Plan
    tried: list[str] = []  # Ids of the elements that were operated, in order.
    learned: list[Edit] = []  # Edits that were stored as a result of the robot's observations.


class TaskState(TypedDict, total=False):
    """The checkpointed state of the task graph."""

    goal_index: int
    element_id: str  # The goal's element, or the fallback that is being attempted.
    is_inverted: bool  # The switch is pressed the opposite way, after the first had no effect.
    changes: dict[str, StateChange]  # By node id, for each node that was observed.
    is_finished: bool


@dataclass
class TaskRunner:
    """The nodes of the task graph, and the objects they share that cannot be checkpointed."""

    scene: SceneStore
    make_plan: Callable[[], Plan]
    executor: Executor
    observer: Observer | None
    frame: Transform  # From the capture's frame to the executor's.
    trace: Trace
    articulation_state: dict[str, GraspPose | None]  # Updated in place as elements move.
    report: Report = field(init=False)
    report_lines: list[str] = field(init=False, default_factory=list)
    _planned_nodes: dict[str, Node] = field(init=False, default_factory=dict)  # At planning time.
    _probed_direction: Vector | None = field(init=False, default=None)  # In the capture's frame.
    _first_attempt_index: int = field(init=False, default=0)  # In `report.tried`, for this goal.

    def prepare_plan(self, _: TaskState) -> TaskState:
        """Create the plan and an initial report, and validate the plan for the executor's robot."""
        plan = self.make_plan()
        snapshot = self.scene.snapshot
        self.report = Report(ok=False, text=plan.text, plan=plan)
        self._planned_nodes = snapshot.graph_index.nodes
        if plan.steps:
            validate_plan(
                plan.model_copy(update={"steps": _transform_steps_to_capture(plan, snapshot)}),
                snapshot.graph_index,
                self.executor.robot,
                frozenset(self.articulation_state),
            )
        return {"goal_index": 0, "element_id": "", "is_finished": not plan.steps}

    def confirm_plan(self, _: TaskState) -> TaskState:
        """Interrupt the graph until the plan is confirmed, and then select the first goal."""
        # LangGraph reruns an interrupted node from its start, so this one must not move the robot.
        if interrupt(self.report.plan.text) is not True:
            self.report_lines.append("Not confirmed, so nothing moved.")
            return {"is_finished": True}
        return self._select_next_goal(0)

    def execute_goal(self, state: TaskState) -> TaskState:
        """Record the observer's baseline, and operate the current element."""
        if self.observer and (nodes := self._list_nodes_to_observe(state)):
            self.observer.before(nodes)
        action = self._get_goal(state).action
        if state["is_inverted"]:
            action = _invert_action(action)
        return {"is_finished": not self._operate_element(state, action)}

    def observe_changes(self, state: TaskState) -> TaskState:
        """Ask the observer which of the current element's candidate objects changed state."""
        nodes = self._list_nodes_to_observe(state)
        changes = self.observer.after(nodes) if self.observer and nodes else {}
        self.trace.current_span.output = changes
        return {"changes": changes}

    def update_scene(self, state: TaskState) -> TaskState:
        """Store the observations, revert an unintended change, and select the next attempt."""
        goal, changes = self._get_goal(state), state["changes"]
        changed_ids = [node_id for node_id, change in changes.items() if change != "same"]
        if changes and not changed_ids and not state["is_inverted"]:
            return {"is_inverted": True}  # In some countries, a rocker's lower half is on.
        self._store_observations(state["element_id"], changes)

        is_achieved = goal.object not in changes or goal.object in changed_ids
        opposite_change = "on" if goal.action in ("off", "down") else "off"
        if changed_ids:
            is_opposite = changes.get(goal.object or "") == opposite_change
            needs_revert = is_opposite or goal.explores or not is_achieved
        else:
            needs_revert = bool(changes)  # Neither half of the rocker had any effect.
        if needs_revert:
            action = goal.action if state["is_inverted"] else _invert_action(goal.action)
            if not self._operate_element(state, action):
                return {"is_finished": True}

        if not is_achieved:
            return self._select_next_fallback(goal)
        if not goal.explores:
            self._report_completed_goal(state)
        return self._select_next_goal(state["goal_index"] + 1)

    def _get_goal(self, state: TaskState) -> Goal:
        return self.report.plan.goals[state["goal_index"]]

    def _format_node_name(self, node_id: str) -> str:
        return format_node_name(self._planned_nodes[node_id])

    def _list_nodes_to_observe(self, state: TaskState) -> list[Node]:
        return list_nodes_to_observe(self.scene.snapshot.graph_index, state["element_id"])

    def _report_completed_goal(self, state: TaskState) -> None:
        goal = self._get_goal(state)
        target_name = self._format_node_name(goal.object or state["element_id"])
        line = f"Done: {format_goal(goal, target_name)}."
        is_unobserved = goal.object is not None and goal.object not in state["changes"]
        if is_unobserved and self._list_nodes_to_observe(state):
            line += " Nobody saw whether it worked."
        self.report_lines.append(line)

    def _select_next_goal(self, start_index: int) -> TaskState:
        """Select the first goal from `start_index` on, skipping explorations already resolved."""
        edges_by_node = self.scene.snapshot.graph_index.edges_by_node
        self._first_attempt_index = len(self.report.tried)
        for goal_index, goal in enumerate(self.report.plan.goals[start_index:], start_index):
            if goal.explores and self.observer is None:
                self.report_lines.append(
                    "Nobody can see what a switch does: this robot has no camera."
                )
                return {"is_finished": True}
            confident_edges = [
                edge
                for edge in edges_by_node[goal.element]
                if edge.confidence >= HIGH_CONFIDENCE_THRESHOLD
            ]
            if goal.explores and confident_edges:
                edge = confident_edges[0]
                self.report_lines.append(
                    f"That leaves the {self._format_node_name(goal.element)} for the "
                    f"{self._format_node_name(edge.object)}: {edge.confidence:.0%}."
                )
                continue
            candidate_ids = self._rank_candidate_elements(goal) if goal.fallbacks else []
            return {
                "goal_index": goal_index,
                "element_id": candidate_ids[0] if candidate_ids else goal.element,
                "is_inverted": False,
                "is_finished": False,
            }
        self.report.ok = True
        return {"is_finished": True}

    def _select_next_fallback(self, goal: Goal) -> TaskState:
        attempted_ids = self.report.tried[self._first_attempt_index :]
        for element_id in self._rank_candidate_elements(goal):
            if element_id not in attempted_ids:
                return {"element_id": element_id, "is_inverted": False}
        target_name = self._format_node_name(goal.object or goal.element)
        self.report_lines.append(f"Nothing that I tried operates the {target_name}.")
        return {"is_finished": True}

    def _rank_candidate_elements(self, goal: Goal) -> list[str]:
        """Return the element and fallbacks of `goal`, by the current confidence of their edges."""
        edges = self.scene.snapshot.graph_index.edges_by_node[goal.object or ""]
        return [edge.element for edge in edges if edge.element in (goal.element, *goal.fallbacks)]

    def _resolve_steps(self, state: TaskState, action: Action) -> list[PlanStep]:
        """Return the steps for `action` on the current element, in the capture's frame.

        These are the confirmed steps, unless the element, the action or the grasp pose differs.
        """
        goal, element_id = self._get_goal(state), state["element_id"]
        snapshot = self.scene.snapshot
        anchor = Anchor.from_node(self._planned_nodes[element_id])
        current_node = find_anchored_node(snapshot.graph, anchor)
        if current_node is None or current_node.id != element_id:
            raise RequestError("The scene has changed since the plan was confirmed.")
        is_as_planned = element_id == goal.element and action == goal.action
        if is_as_planned and not self.articulation_state.get(element_id):
            steps = _transform_steps_to_capture(self.report.plan, snapshot)
            return [step for step in steps if step.goal == state["goal_index"]]
        edges = snapshot.graph_index.edges_by_node[element_id]
        object_id = goal.object if any(edge.object == goal.object for edge in edges) else None
        planner = Planner(snapshot, self.executor.robot, Transform(), self.articulation_state)
        return planner.plan_steps(
            goal.model_copy(update={"element": element_id, "action": action, "object": object_id})
        )

    def _operate_element(self, state: TaskState, action: Action) -> bool:
        """Execute the steps for `action` on the current element. Return whether all succeeded."""
        element_id = state["element_id"]
        element_name = self._format_node_name(element_id)
        self._probed_direction = None
        try:
            steps = self._resolve_steps(state, action)
        except RequestError as error:  # Not propagated: the report must list the earlier motions.
            self.report_lines.append(f"Stopped before the {element_name}. {error}")
            return False
        if element_id not in self.report.tried[self._first_attempt_index :]:
            self.report.tried.append(element_id)
        probe: PlanStep | None = None
        for step in steps:
            if probe and self._probed_direction:
                step = apply_probe_result(step, probe, np.array(self._probed_direction))
            outcome = self._perform_step(self.frame.transform_step(step))
            if not outcome.ok:
                self.report_lines.append(
                    f"Stopped at {step.skill}, on the {element_name}: {outcome.detail.rstrip('.')}."
                )
                return False
            if step.skill == "probe" and outcome.direction:
                probe = step
                x, y, z = self.frame.compute_inverse().transform_direction(outcome.direction)
                self._probed_direction = (x, y, z)
            elif step.skill in ("pull", "push", "rotate") and action in ("close", "off"):
                self.articulation_state.pop(element_id, None)
            elif step.skill in ("pull", "rotate"):
                self.articulation_state[element_id] = self._extract_grasp_pose(outcome)
        if probe and probe.arc:
            self._probed_direction = None  # The graph does not store a knob's sense of rotation.
        return True

    def _extract_grasp_pose(self, outcome: Outcome) -> GraspPose | None:
        """Return the pose that `outcome` reports, if any, in the capture's frame."""
        if not (outcome.position and outcome.orientation):
            return None
        to_capture = self.frame.compute_inverse()
        x, y, z = to_capture.transform_point(outcome.position)
        qx, qy, qz, qw = to_capture.transform_orientation(outcome.orientation)
        return (x, y, z), (qx, qy, qz, qw)

    def _perform_step(self, step: PlanStep) -> Outcome:
        with self.trace.start_span("tool", step.skill, step.model_dump(exclude_none=True)) as span:
            span.nodes = [step.node]
            outcome = Outcome(False)  # Makes the executor stop if `perform` raises.
            try:
                outcome = self.executor.perform(step)
            finally:
                if not outcome.ok:
                    self.executor.stop()
            span.error = None if outcome.ok else outcome.detail
        return outcome

    def _store_observations(self, element_id: str, changes: dict[str, StateChange]) -> None:
        graph_index = self.scene.snapshot.graph_index
        edits = create_wiring_edits(graph_index, element_id, changes)
        if changes and not edits:
            element_name = format_node_name(graph_index.nodes[element_id])
            self.report_lines.append(f"The {element_name} changed nothing that I could see.")
        if self._probed_direction:
            edits += create_motion_edits(graph_index, element_id, self._probed_direction)
        if edits:
            self.scene.apply_edits(edits)
        self.report.learned += edits
        self.report_lines += [f"Learned: {edit.summary}." for edit in edits]
        self.trace.current_span.output = [edit.summary for edit in edits]


def run_task(runner: TaskRunner, confirm: Callable[[Plan], bool]) -> Report:
    """Plan the task of `runner`, and execute it only if `confirm` returns True for the plan."""
    graph = _build_task_graph(runner)
    config: Any = {"configurable": {"thread_id": "task"}, "recursion_limit": RECURSION_LIMIT}
    with disable_langsmith_tracing():
        if "__interrupt__" in graph.invoke(TaskState(is_finished=False), config):
            is_confirmed = confirm(runner.report.plan) is True
            graph.invoke(Command(resume=True if is_confirmed else "no"), config)
    runner.report.text = "\n".join(runner.report_lines) or runner.report.text
    return runner.report


def _build_task_graph(runner: TaskRunner) -> Any:
    graph: Any = StateGraph(TaskState)

    def add_traced_node(name: str, handler: Callable[[TaskState], TaskState]) -> None:
        def run_node(state: TaskState) -> TaskState:
            with runner.trace.start_span("state", name, state.get("element_id")):
                return handler(state)

        graph.add_node(name, run_node)

    add_traced_node("plan", runner.prepare_plan)
    graph.add_node("confirm", runner.confirm_plan)
    add_traced_node("act", runner.execute_goal)
    add_traced_node("observe", runner.observe_changes)
    add_traced_node("update", runner.update_scene)
    graph.add_edge(START, "plan")
    graph.add_edge("observe", "update")
    successors = {"plan": "confirm", "confirm": "act", "act": "observe", "update": "act"}
    for source, target in successors.items():
        graph.add_conditional_edges(
            source, lambda state: state["is_finished"], {True: END, False: target}
        )
    return graph.compile(InMemorySaver())


def _invert_action(action: Action) -> Action:
    return INVERSE_ACTIONS.get(action, action)


def _transform_steps_to_capture(plan: Plan, snapshot: SceneSnapshot) -> list[PlanStep]:
    to_capture = snapshot.get_transform(plan.frame).compute_inverse()
    return [to_capture.transform_step(step) for step in plan.steps]
