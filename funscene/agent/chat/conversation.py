"""A conversation with one scene: its history, dialogue state, pending correction and trace."""

import os
import re
import time
from collections.abc import Callable
from functools import cached_property
from secrets import token_hex
from threading import Lock

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from funscene.agent.chat.graph import ChatContext, extract_cited_ids, run_turn
from funscene.agent.chat.tool_registry import TurnState
from funscene.memory.cached_llm import LLMClient
from funscene.memory.scene_directory import CONVERSATIONS_DIRECTORY
from funscene.memory.trace import Trace
from funscene.models.provider import Provider
from funscene.qa.answer import Answer, create_cited_answer, validate_text
from funscene.qa.dialogue_state import DialogueState
from funscene.qa.scene_grounder import get_grounder
from funscene.robot.skills import GraspPose
from funscene.scene.edits import Edit
from funscene.scene.errors import RequestError
from funscene.scene.plan import Plan, Robot
from funscene.store.edit_replay import find_anchored_node
from funscene.store.scene_store import SceneStore
from funscene.tools.queries import QueryContext

MAX_HISTORY_TURNS = 12
CONFIRM_PATTERN = re.compile(
    r"(?i)\W*((y|yes|yeah|yep|ok|okay|sure|confirm(ed)?|correct|do it|go ahead|please)\W*)+"
)
REJECT_PATTERN = re.compile(r"(?i)\W*((n|no|nope|cancel|never mind|don.t|thanks)\W*)+")
UNDO_PATTERN = re.compile(r"(?i)\W*(undo( that| it| the last \w+)?|take that back)\W*")
PLAN_REQUEST_PATTERN = re.compile(
    r"(?is)\s*(?:/|(?:please )?(?:make|give me) a )?plan\b(?: how)?(?: to| for)?[:,\s]+(.*\w.*)"
)


class Conversation:
    """A multi-turn dialogue with `scene`. Concurrent messages are processed one at a time.

    `providers` are the chat and vision models; with None, the rule policy answers. A `read_only`
    conversation stores neither corrections nor a trace.
    """

    def __init__(
        self,
        scene: SceneStore,
        providers: tuple[Provider, Provider] | None = None,
        read_only: bool = False,
    ) -> None:
        self.providers = providers  # May be replaced between messages.
        self.name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{token_hex(2)}"
        self.articulation_state: dict[str, GraspPose | None] = {}
        self._scene = scene
        self._read_only = read_only
        self._lock = Lock()
        self._dialogue_state = DialogueState()
        self._history: list[AnyMessage] = []
        self._pending_edit: Edit | None = None

    def ask(
        self,
        text: str,
        *,
        frame: str | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """Answer the message `text`: which element to operate, how, where, and how confidently.

        Positions are in the named `frame`, by default the capture's. `on_text` receives the
        answer's text in chunks as it is generated. A message that starts with "plan" is planned.
        """
        validate_text(text)
        if match := PLAN_REQUEST_PATTERN.fullmatch(text):
            return self._process_message(match[1], frame, on_text=on_text, is_plan_request=True)
        return self._process_message(text, frame, on_text=on_text)

    def plan(self, task: str, *, frame: str | None = None, robot: Robot | None = None) -> Plan:
        """Return the steps by which `robot` does `task`, in the named `frame`.

        If the task is infeasible, the plan has no steps and its `text` gives the cause.
        """
        validate_text(task, "task")
        answer = self._process_message(task, frame, robot=robot, is_plan_request=True)
        return answer.plan or Plan(task=task, frame=answer.frame, text=answer.text)

    def select_node(self, node_id: str) -> None:
        """Make `node_id` the referent of "this" and "it". An unknown id is ignored."""
        snapshot = self._scene.snapshot
        grounder = get_grounder(snapshot)
        focus_ids = self._dialogue_state.get_focus_ids(grounder)
        if node_id in snapshot.graph_index.nodes and node_id not in focus_ids:
            self._dialogue_state.set_focus(grounder, node_id)

    @cached_property
    def trace(self) -> Trace:
        """The trace, which is written to the scene unless either of the two is read-only."""
        if self._read_only or not os.access(self._scene.directory, os.W_OK):
            return Trace(None)
        return Trace(self._scene.directory / CONVERSATIONS_DIRECTORY / f"{self.name}.jsonl")

    def _process_message(
        self,
        text: str,
        frame: str | None,
        *,
        robot: Robot | None = None,
        on_text: Callable[[str], None] | None = None,
        is_plan_request: bool = False,
    ) -> Answer:
        has_streamed = False

        def stream_chunk(chunk: str) -> None:
            nonlocal has_streamed
            has_streamed = True
            if on_text:
                on_text(chunk)

        with self._lock:
            snapshot = self._scene.snapshot
            query_context = QueryContext(snapshot, snapshot.get_transform(frame))
            with self.trace.start_span("state", "plan" if is_plan_request else "ask", text) as span:
                turn = TurnState(
                    text,
                    query_context,
                    self._dialogue_state,
                    self.trace,
                    LLMClient(*self.providers, None, None, self.trace) if self.providers else None,
                    robot or Robot(),
                    self.articulation_state,
                )
                stream_callback = stream_chunk if on_text else None
                response_text = self._dispatch_turn(
                    ChatContext(turn, self._history, is_plan_request, stream_callback)
                )
                answer = self._build_answer(turn, response_text)
                span.output = answer.text
                span.nodes = [citation.id for citation in answer.citations]
            history = [*self._history, HumanMessage(text), AIMessage(answer.text)]
            self._history = history[-2 * MAX_HISTORY_TURNS :]
        if on_text and not (response_text and has_streamed):
            on_text(answer.text)
        return answer

    def _dispatch_turn(self, chat_context: ChatContext) -> str:
        """Handle a confirmation or an undo, or else run the chat graph.

        Returns the language model's final text, which is empty if the result is in the turn's
        `answer`, `plan` or `proposal`.
        """
        turn = chat_context.turn
        pending_edit, self._pending_edit = self._pending_edit, None
        is_confirmed = bool(pending_edit and CONFIRM_PATTERN.fullmatch(turn.text))
        if pending_edit and (is_confirmed or REJECT_PATTERN.fullmatch(turn.text)):
            turn.answer = self._resolve_pending_edit(pending_edit, is_confirmed, turn.query_context)
            return ""
        if UNDO_PATTERN.fullmatch(turn.text):
            try:
                turn.proposal = self._scene.create_undo_edit()
            except RequestError as error:
                turn.answer = turn.create_answer(str(error))
            return ""
        last_message = run_turn(chat_context)[-1]
        return last_message.text if isinstance(last_message, AIMessage) else ""

    def _resolve_pending_edit(
        self, edit: Edit, is_confirmed: bool, query_context: QueryContext
    ) -> Answer:
        node_ids = _find_edit_node_ids(edit, query_context)
        if not is_confirmed:
            text = "Nothing was changed."
        else:
            self._scene.apply_edits([edit])
            text = f'Stored: {edit.summary}. Say "undo" to take it back.'
            if edit.change == "undo":
                text = "Undone."
        graph_index = self._scene.snapshot.graph_index
        remaining_ids = [node_id for node_id in node_ids if node_id in graph_index.nodes]
        return create_cited_answer(text, remaining_ids, graph_index, query_context.frame)

    def _build_answer(self, turn: TurnState, response_text: str) -> Answer:
        if turn.proposal:
            return self._propose_edit(turn, turn.proposal)
        if plan := turn.plan:
            node_ids = [goal.element for goal in plan.goals]
            node_ids += [goal.object for goal in plan.goals if goal.object]
            return turn.create_answer(plan.text, node_ids).model_copy(update={"plan": plan})
        if turn.answer:
            return turn.answer
        graph_index = turn.query_context.scene.graph_index
        cited_ids = [
            node_id for node_id in extract_cited_ids(response_text) if node_id in graph_index.nodes
        ]
        cited_edges = [
            edge
            for node_id in cited_ids
            for edge in graph_index.edges_by_node[node_id]
            if edge.element in cited_ids and edge.object in cited_ids
        ]
        return turn.create_answer(response_text, cited_ids, cited_edges)

    def _propose_edit(self, turn: TurnState, edit: Edit) -> Answer:
        action = edit.summary if edit.change == "undo" else f"store that {edit.summary}"
        if self._read_only:
            return turn.create_answer(f"The scene is read-only here, so I cannot {action}.")
        self._pending_edit = edit
        node_ids = _find_edit_node_ids(edit, turn.query_context)
        answer = turn.create_answer(f"Shall I {action}? Say yes or no.", node_ids)
        return answer.model_copy(update={"proposal": edit})


def _find_edit_node_ids(edit: Edit, query_context: QueryContext) -> list[str]:
    graph = query_context.scene.graph
    return [node.id for anchor in edit.nodes if (node := find_anchored_node(graph, anchor))]
