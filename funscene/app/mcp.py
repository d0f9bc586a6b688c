"""Exposes a scene's tools over the Model Context Protocol (MCP)."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, cleandoc
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

from funscene.agent.chat.tool_registry import CorrectionRequest, create_correction_edit
from funscene.api import Answer, FunsceneError, Plan, Scene
from funscene.scene.transform import Transform
from funscene.tools import queries

type RequestHandler = Callable[[queries.QueryContext, Any], BaseModel]

MAX_ANSWER_NODES = 50  # Limits the use of the client's context window.
INSTRUCTIONS = (
    "A functional 3D scene graph of one room: objects, and the handles, knobs and switches "
    "(elements) that operate them. Start with `ask`. Positions are metres."
)
QUERY_TOOLS: dict[str, tuple[RequestHandler, type[BaseModel]]] = {
    "search": (queries.search_nodes, queries.SearchRequest),
    "follow_edges": (queries.follow_edges, queries.EdgesRequest),
    "filter_by_position": (queries.filter_by_position, queries.PositionRequest),
    "count": (queries.count_nodes, queries.CountRequest),
}


def create_mcp_server(scene: Scene, writable: bool) -> MCPServer:
    """Return a server for `scene`. Only a `writable` one has the tools `correct` and `undo`."""
    server = MCPServer("funscene", instructions=INSTRUCTIONS, log_level="WARNING")
    conversation = scene.conversation(read_only=not writable)

    # The docstrings and parameter names of these functions are sent to the client.
    def ask_question(question: str, frame: str | None = None) -> Answer:
        """Ask in plain English how to do something, where a node is, or what a control does."""
        answer = conversation.ask(question, frame=frame)
        return answer.model_copy(update={"nodes": answer.nodes[:MAX_ANSWER_NODES]})

    def plan_task(task: str, frame: str | None = None) -> Plan:
        """A robot's steps for a task in plain English, with poses. Nothing moves."""
        return conversation.plan(task, frame=frame)

    def get_crop(id: str) -> Image:
        """The best image of a node, with the node outlined in red."""
        snapshot = scene.store.snapshot
        (node,) = snapshot.graph_index.get_nodes([id])
        return Image(queries.get_best_crop_path(snapshot, node))

    def undo_edit(edit_id: str | None = None) -> str:
        """Undo a correction; by default the latest."""
        return scene.undo(edit_id).summary

    def apply_correction(context: queries.QueryContext, request: CorrectionRequest) -> BaseModel:
        edit = create_correction_edit(context, request)
        scene.apply(edit)
        return edit

    _register_tool(server, "ask", ask_question, read_only=not writable)
    _register_tool(server, "plan", plan_task)
    _register_tool(server, "crop", get_crop)
    for name, (handler, request_type) in QUERY_TOOLS.items():
        _register_tool(server, name, _create_tool_function(scene, handler, request_type))
    if writable:
        correct_graph = _create_tool_function(scene, apply_correction, CorrectionRequest)
        correct_graph.__doc__ = (
            "Change the graph at once. Only for what the person has told you, and confirmed."
        )
        _register_tool(server, "correct", correct_graph, read_only=False)
        _register_tool(server, "undo", undo_edit, read_only=False)
    return server


def _register_tool(
    server: MCPServer, name: str, function: Callable[..., Any], read_only: bool = True
) -> None:
    @wraps(function)
    def call_tool(**arguments: Any) -> Any:
        try:
            return function(**arguments)
        except FunsceneError as error:  # The client only sees the message of a ToolError.
            raise ToolError(str(error)) from error

    call_tool.__name__ = name  # It also determines the titles of the tool's schemas.
    annotations = ToolAnnotations(read_only_hint=read_only, open_world_hint=False)
    server.add_tool(
        call_tool, description=cleandoc(function.__doc__ or ""), annotations=annotations
    )


def _create_tool_function(
    scene: Scene, handler: RequestHandler, request_type: type[BaseModel]
) -> Callable[..., dict[str, Any]]:
    """Wrap `handler` in a function whose keyword parameters are the fields of `request_type`."""

    def call_handler(**arguments: Any) -> dict[str, Any]:
        context = queries.QueryContext(scene.store.snapshot, Transform())
        result = handler(context, request_type(**arguments))
        return result.model_dump(mode="json", exclude_none=True)

    parameters = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            annotation=Annotated[field.annotation, field],
            default=Parameter.empty if field.is_required() else field.default,
        )
        for name, field in request_type.model_fields.items()
    ]
    call_handler.__doc__ = request_type.__doc__
    vars(call_handler)["__signature__"] = Signature(parameters, return_annotation=dict[str, Any])
    return call_handler
