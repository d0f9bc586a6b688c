"""The LangGraph state graph of a build: survey → perceive ⟲ → local ⟲ → remote ⟲ → index."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from funscene.agent.build.indexing import finalize_and_write_scene
from funscene.agent.build.limits import MAX_TURNS, find_limit_violation
from funscene.agent.build.model_policy import ModelPolicy
from funscene.agent.build.phases import build_phase_prompt, get_pending_work
from funscene.agent.build.session import BuildSession
from funscene.agent.build.state import BuildInput, BuildState, Phase
from funscene.agent.build.tool_registry import call_tool
from funscene.models.privacy import disable_langsmith_tracing
from funscene.scene.errors import PolicyError

type BuildGraph = CompiledStateGraph[BuildState, None, Any, BuildState]
type SessionGetter = Callable[[BuildState], BuildSession]

PHASES: tuple[Phase, ...] = ("perceive", "local", "remote")
RECURSION_LIMIT = 2 * max(MAX_TURNS.values()) + 10
THREAD_ID = "build"


def create_build_graph(
    get_session: SessionGetter, checkpointer: BaseCheckpointSaver[Any] | None = None
) -> BuildGraph:
    """Compile the graph. `get_session` returns the objects that a state cannot serialize."""

    def run_survey_state(state: BuildState) -> BuildState:
        workspace = get_session(state).workspace
        with workspace.trace.start_span("state", "survey") as span:
            if workspace.perception:
                frames = workspace.perception.frames
                options = workspace.settings.capture_options
                span.input = options.model_dump(exclude_defaults=True) or None
                span.output = frames.report.to_dict() | {"keyframes": frames.keyframe_names}
                # Validation ran before the scene directory, which holds the trace, was opened.
                span.started -= frames.report.duration_s
        return {"messages": [], "tool_call_log": []}

    def run_index_state(state: BuildState) -> BuildState:
        session = get_session(state)
        workspace = session.replay_tool_calls(state)
        with workspace.trace.start_span("state", "index"):
            finalize_and_write_scene(workspace)
        session.commit_scene()
        return {}

    graph = StateGraph(BuildState, input_schema=BuildInput)
    phase_nodes = [(phase, _create_phase_node(phase, get_session)) for phase in PHASES]
    graph.add_sequence([("survey", run_survey_state), *phase_nodes, ("index", run_index_state)])
    graph.add_edge(START, "survey")
    return graph.compile(checkpointer)


def _create_phase_node(phase: Phase, get_session: SessionGetter) -> Any:
    """Return a node that runs the loop brief → decide ⇄ act until `phase` has no pending work."""

    def send_phase_prompt(state: BuildState) -> BuildState:
        prompt = build_phase_prompt(get_session(state).workspace, phase)
        return {"messages": [HumanMessage(prompt)] if prompt else []}

    def query_policy(state: BuildState) -> BuildState:
        session = get_session(state)
        workspace = session.replay_tool_calls(state)
        policy = session.policy
        with workspace.trace.start_span("policy", policy.name) as span:
            reply = policy.select_tool_calls(phase, state["messages"])
            span.output = [call["name"] for call in reply.tool_calls] or "done"
            messages: list[AnyMessage] = [*state["messages"], reply]
            if not reply.tool_calls:
                if not (pending_work := get_pending_work(workspace, phase)):
                    return {"messages": messages}
                span.output = f"reminded: {pending_work}"
                messages.append(HumanMessage(f"This state is not finished. {pending_work}"))
            limits_calls = isinstance(policy, ModelPolicy)
            if violation := find_limit_violation(phase, messages, limits_calls):
                policy.evict_cached_responses(phase, messages)
                raise PolicyError(
                    f"In the {phase} state, {policy.name} {violation.rstrip('.')}.\nNo scene was "
                    "written. Test the model with `funscene check-llm`, or choose another."
                )
        return {"messages": messages}

    def execute_calls(state: BuildState) -> BuildState:
        session = get_session(state)
        workspace = session.replay_tool_calls(state)
        reply = state["messages"][-1]
        assert isinstance(reply, AIMessage)
        results = [call_tool(workspace, phase, call) for call in reply.tool_calls]
        new_entries = [{"phase": phase, "call": call} for call in reply.tool_calls]
        tool_call_log = state["tool_call_log"] + new_entries
        session.executed_call_count = len(tool_call_log)
        workspace.on_update(workspace)
        return {"messages": [*state["messages"], *results], "tool_call_log": tool_call_log}

    def route_after_prompt(state: BuildState) -> str:
        return "decide" if state["messages"] else END

    def route_after_decision(state: BuildState) -> str:
        last_message = state["messages"][-1]
        if isinstance(last_message, AIMessage):
            return "act" if last_message.tool_calls else END
        return "decide"

    def route_after_calls(state: BuildState) -> str:
        """End after a `link` call that leaves no pending work, which saves one LLM request."""
        last_message = state["messages"][-1]
        has_linked = (
            isinstance(last_message, ToolMessage)
            and last_message.name == "link"
            and last_message.status == "success"
        )
        if has_linked and not get_pending_work(get_session(state).replay_tool_calls(state), phase):
            return END
        return "decide"

    loop = StateGraph(BuildState)
    loop.add_node("brief", send_phase_prompt)
    loop.add_node("decide", query_policy)
    loop.add_node("act", execute_calls)
    loop.add_edge(START, "brief")
    loop.add_conditional_edges("brief", route_after_prompt, ["decide", END])
    loop.add_conditional_edges("decide", route_after_decision, ["act", "decide", END])
    loop.add_conditional_edges("act", route_after_calls, ["decide", END])
    compiled_loop = loop.compile()

    def run_phase(state: BuildState) -> BuildState:
        workspace = get_session(state).replay_tool_calls(state)
        with workspace.trace.start_span("state", phase):
            result = compiled_loop.invoke(state, {"recursion_limit": RECURSION_LIMIT})
        return {"tool_call_log": result["tool_call_log"]}

    return run_phase


def run_build(session: BuildSession) -> None:
    """Run the build of `session`, resuming from its checkpoint if it was interrupted."""
    graph = create_build_graph(lambda _: session, session.checkpointer)
    config: Any = {"configurable": {"thread_id": THREAD_ID}, "recursion_limit": RECURSION_LIMIT}
    with disable_langsmith_tracing():
        is_resuming = bool(graph.get_state(config).next)
        if is_resuming:
            session.workspace.progress.report_message("Resuming the interrupted build.")
        try:
            graph.invoke(None if is_resuming else {"out": ""}, config, durability="sync")
        except PolicyError:
            session.checkpointer.delete_thread(THREAD_ID)  # Resuming would repeat the failure.
            raise
