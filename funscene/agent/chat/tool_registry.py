"""The chat tools: the scene queries, and the tools that use the dialogue state or a robot.

The docstring of each request model is its tool's description, which the model reads.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from funscene.agent.tool_calls import Tool
from funscene.memory.cached_llm import LLMClient
from funscene.memory.scene_directory import CROPS_DIRECTORY
from funscene.memory.trace import Trace
from funscene.prompts.render import render_prompt
from funscene.qa.answer import Answer, compose_answer, create_cited_answer
from funscene.qa.corrections import parse_correction
from funscene.qa.dialogue_state import DialogueState
from funscene.qa.scene_grounder import get_grounder
from funscene.robot.planner import ArticulationState, Planner
from funscene.scene.edits import Edit
from funscene.scene.errors import RequestError
from funscene.scene.graph import Edge
from funscene.scene.plan import Action, Goal, Plan, Robot
from funscene.store.edit_replay import create_edit
from funscene.tools import queries
from funscene.tools.plan import plan_task
from funscene.tools.queries import QueryContext, QueryResult, QueryText

MAX_RETRIEVED_PER_CLAUSE = 4
MAX_RETRIEVED_PER_LANDMARK = 2
MAX_RETRIEVED_BY_SIMILARITY = 3


@dataclass
class TurnState:
    """The state that the tools share while the user message `text` is answered.

    A tool that completes the turn sets `answer`, `plan` or `proposal`.
    """

    text: str
    query_context: QueryContext
    dialogue_state: DialogueState
    trace: Trace
    llm: LLMClient | None
    robot: Robot = field(default_factory=Robot)
    articulation_state: ArticulationState = field(default_factory=dict)
    answer: Answer | None = None
    plan: Plan | None = None
    proposal: Edit | None = None

    def create_planner(self) -> Planner:
        """Return a planner for this turn's scene, robot and frame."""
        context = self.query_context
        return Planner(context.scene, self.robot, context.frame, self.articulation_state)

    def create_answer(
        self, text: str, node_ids: Iterable[str] = (), edges: Sequence[Edge] = ()
    ) -> Answer:
        """Return `text` as an answer that cites `node_ids`, with the confidences of `edges`."""
        context = self.query_context
        return create_cited_answer(text, node_ids, context.scene.graph_index, context.frame, edges)


class TextRequest(BaseModel, extra="forbid"):
    """The user's message, as the argument of one of the rule policy's tools."""

    text: str


class TextResult(BaseModel):
    """A tool's result as text, with the ids of the nodes that it refers to."""

    text: str
    nodes: list[str] | None = None


def answer_message(turn: TurnState, request: TextRequest) -> TextResult:
    """Set `turn.proposal` if `request.text` is a correction, and `turn.answer` otherwise."""
    context = turn.query_context
    grounder = get_grounder(context.scene)
    try:
        turn.proposal = parse_correction(request.text, grounder, turn.dialogue_state)
    except RequestError as error:
        turn.answer = turn.create_answer(f"{error} Nothing was changed.")
        return TextResult(text=turn.answer.text)
    if turn.proposal:
        return TextResult(text=turn.proposal.summary)
    results = turn.dialogue_state.resolve_utterance(grounder, grounder.tokenize_text(request.text))
    turn.answer = compose_answer(results, context.scene.graph_index, context.frame)
    return TextResult(text=turn.answer.text, nodes=turn.answer.nodes[: queries.MAX_NODE_ROWS])


def plan_message(turn: TurnState, request: TextRequest) -> TextResult:
    """Set `turn.plan` to the plan for the task `request.text`."""
    planner = turn.create_planner()
    turn.plan = plan_task(request.text, turn.query_context, turn.dialogue_state, planner)
    return TextResult(text=turn.plan.text, nodes=[goal.element for goal in turn.plan.goals])


def retrieve_nodes(turn: TurnState, request: TextRequest) -> QueryResult:
    """Return the subgraph relevant to `request.text`, for retrieval-augmented generation.

    It is sent to the model with the message, so that most replies need only one request.
    """
    scene = turn.query_context.scene
    grounder = get_grounder(scene)
    results = turn.dialogue_state.resolve_utterance(grounder, grounder.tokenize_text(request.text))
    node_ids = [
        node_id for result in results for node_id in result.node_ids[:MAX_RETRIEVED_PER_CLAUSE]
    ]
    for result in results:
        for expression in result.request.subject:
            for _, landmark_chain in expression.landmarks:
                landmark_ids = list(grounder.entity_matcher.match_chain(landmark_chain))
                node_ids += landmark_ids[:MAX_RETRIEVED_PER_LANDMARK]
    notes = [f"It found {result.missing_entity}." for result in results if result.missing_entity]
    if notes:
        node_ids += scene.vector_index.search(request.text, top_k=MAX_RETRIEVED_BY_SIMILARITY)
        notes.append("The last nodes are only the nearest in meaning.")
    unique_ids = list(dict.fromkeys(node_ids))
    return queries.build_query_result(turn.query_context, unique_ids, " ".join(notes) or None)


class LookRequest(BaseModel, extra="forbid"):
    """Have a vision model answer `question` about the best image of the node `id`."""

    id: str
    question: QueryText


def inspect_crop(turn: TurnState, request: LookRequest) -> TextResult:
    """Ask the vision model `request.question` about the best crop of the node `request.id`."""
    assert turn.llm is not None
    scene = turn.query_context.scene
    (node,) = scene.graph_index.get_nodes([request.id])
    crop_path = queries.get_best_crop_path(scene, node)
    turn.trace.current_span.crops = [f"{CROPS_DIRECTORY}/{crop_path.name}"]
    prompt = render_prompt("view_plain", subject=node.label, question=request.question)
    response_text = turn.llm.complete_text(prompt, [queries.open_crop(crop_path)], [node.id])
    return TextResult(text=response_text, nodes=[node.id])


class GoalRequest(BaseModel, extra="forbid"):
    """One action on one element."""

    action: Action = Field(description="on also starts a device; use only operates the element.")
    element: str = Field(description="The id of the part to operate.")
    object: str | None = Field(
        None, description="The id of the object that it operates, if the goal concerns one."
    )
    explores: bool = Field(False, description="With on: only try a switch, to learn what it does.")


class PlanRequest(BaseModel, extra="forbid"):
    """Convert goals into a robot's steps, validated against the graph."""

    goals: list[GoalRequest] = Field(
        description="If a switch's wiring is uncertain, fallback switches are added."
    )
    remark: str = Field("", max_length=500, description="For the user: what the plan leaves out.")


def plan_goals(turn: TurnState, request: PlanRequest) -> TextResult:
    """Set `turn.plan` to the plan for `request.goals`."""
    goals = [Goal(**goal.model_dump()) for goal in request.goals]
    remarks = [request.remark] if request.remark else []
    turn.plan = turn.create_planner().plan_goals(turn.text, goals, remarks)
    return TextResult(text=turn.plan.text, nodes=[goal.element for goal in goals])


class CorrectionRequest(BaseModel, extra="forbid"):
    """Propose one change to the graph that the user has stated."""

    change: Literal["link", "unlink", "rename", "delete", "merge"]
    ids: list[str] = Field(
        min_length=1,
        max_length=2,
        description=(
            "For link and unlink, the element and then the object. "
            "For merge, first the one to keep."
        ),
    )
    only: bool = Field(True, description="For link: the element operates nothing else.")
    relation: str | None = Field(
        None, description='For link, if the user stated it: "press to turn on or off".'
    )
    label: str | None = Field(
        None, description="For rename. If it makes an element an object, its edges are removed."
    )


def create_correction_edit(context: QueryContext, request: CorrectionRequest) -> Edit:
    """Return the edit that `request` describes, without applying it. Raises `RequestError`."""
    return create_edit(
        request.change,
        context.scene.graph_index.get_nodes(request.ids),
        relation=request.relation,
        only=request.only and request.change == "link",
        label=request.label if request.change == "rename" else None,
    )


def propose_correction(turn: TurnState, request: CorrectionRequest) -> TextResult:
    """Set `turn.proposal` to the edit for `request`, which is stored only if the user confirms."""
    turn.proposal = create_correction_edit(turn.query_context, request)
    return TextResult(
        text=f"The person will be asked to confirm that {turn.proposal.summary}.", nodes=request.ids
    )


def _create_query_tool[Request: BaseModel](
    request_type: type[Request], query: Callable[[QueryContext, Request], BaseModel]
) -> Tool:
    return Tool(request_type, lambda turn, request: query(turn.query_context, request))


RULE_TOOLS = {
    "answer": Tool(TextRequest, answer_message),
    "plan": Tool(TextRequest, plan_message),
    "retrieve": Tool(TextRequest, retrieve_nodes),
}
MODEL_TOOLS = {
    "search": _create_query_tool(queries.SearchRequest, queries.search_nodes),
    "follow_edges": _create_query_tool(queries.EdgesRequest, queries.follow_edges),
    "filter_by_position": _create_query_tool(queries.PositionRequest, queries.filter_by_position),
    "count": _create_query_tool(queries.CountRequest, queries.count_nodes),
    "look": Tool(LookRequest, inspect_crop),
    "plan": Tool(PlanRequest, plan_goals),
    "correct": Tool(CorrectionRequest, propose_correction),
}
