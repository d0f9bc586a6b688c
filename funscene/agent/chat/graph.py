"""The agent loop for one chat message: alternates `decide` and `act` until there is a reply.

Without a language model, the rule policy makes one tool call, whose result is the reply.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypedDict

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolCall
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from funscene.agent.chat.tool_registry import MODEL_TOOLS, RULE_TOOLS, TurnState
from funscene.agent.tool_calls import (
    build_tool_schemas,
    create_tool_call_message,
    execute_tool_call,
    normalize_tool_calls,
)
from funscene.models.privacy import disable_langsmith_tracing
from funscene.prompts.render import render_prompt
from funscene.scene.errors import PolicyError

MAX_TURNS = 6  # Model requests for one user message.
MAX_TOOL_CALLS_PER_TURN = 8
CITATION_PATTERN = re.compile(r"\[([^\[\]\n]{1,200})\]")
NODE_ID_PATTERN = re.compile(r"[A-Za-z_]+-?\d+")


class ChatState(TypedDict):
    """The messages exchanged for the current user message, excluding the history."""

    messages: list[AnyMessage]


@dataclass
class ChatContext:
    """The runtime context of the chat graph. `on_text` receives streamed text chunks."""

    turn: TurnState
    history: list[AnyMessage]
    is_plan_request: bool
    on_text: Callable[[str], None] | None


def extract_cited_ids(text: str) -> list[str]:
    """Return the comma-separated items of each citation in `text`, such as "[n3, n7]"."""
    citations = CITATION_PATTERN.findall(text)
    return [item.strip() for citation in citations for item in citation.split(",")]


def _decide_next_action(state: ChatState, runtime: Runtime[ChatContext]) -> ChatState:
    context, messages = runtime.context, state["messages"]
    turn = context.turn
    if turn.llm is None:
        tool_call = ("plan" if context.is_plan_request else "answer", {"text": turn.text})
        return {"messages": [create_tool_call_message([tool_call], messages)]}
    if not messages:
        retrieval_call = ToolCall(name="retrieve", args={"text": turn.text}, id="retrieve")
        retrieved_text = execute_tool_call(RULE_TOOLS, turn, turn.trace, retrieval_call).text
        user_text = (
            render_prompt("chat_plan", task=turn.text) if context.is_plan_request else turn.text
        )
        messages = [
            HumanMessage(
                [
                    {"type": "text", "text": user_text},
                    {"type": "text", "text": f"\n\nThe search found: {retrieved_text}"},
                ]
            )
        ]
    if sum(isinstance(message, AIMessage) for message in messages) >= MAX_TURNS:
        raise PolicyError(
            f"{turn.llm.chat.name} gave no valid answer in {MAX_TURNS} turns. Rephrase the "
            "request, or test the model with: funscene check-llm"
        )
    nodes = turn.query_context.scene.graph_index.nodes
    system_prompt = render_prompt("chat", turns=MAX_TURNS, example=next(iter(nodes), "n1"))
    conversation = [SystemMessage(system_prompt), *context.history, *messages]
    reply = turn.llm.complete_chat(conversation, build_tool_schemas(MODEL_TOOLS), context.on_text)
    reply = normalize_tool_calls(reply, len(conversation))
    unknown_ids = [
        node_id
        for node_id in extract_cited_ids(reply.text)
        if node_id not in nodes and NODE_ID_PATTERN.fullmatch(node_id)
    ]
    if context.on_text and (reply.tool_calls or unknown_ids) and reply.text:
        context.on_text("\n" if reply.tool_calls else f"\n(There is no {unknown_ids[0]}. Again:)\n")
    if unknown_ids and not reply.tool_calls:
        retry_message = HumanMessage(
            f"There is no node {', '.join(unknown_ids)}. Answer again, from the graph."
        )
        return {"messages": [*messages, reply, retry_message]}
    return {"messages": [*messages, reply]}


def _execute_tool_calls(state: ChatState, runtime: Runtime[ChatContext]) -> ChatState:
    turn, reply = runtime.context.turn, state["messages"][-1]
    assert isinstance(reply, AIMessage)
    reply.tool_calls = reply.tool_calls[:MAX_TOOL_CALLS_PER_TURN]
    tools = MODEL_TOOLS if turn.llm else RULE_TOOLS
    results = [execute_tool_call(tools, turn, turn.trace, call) for call in reply.tool_calls]
    return {"messages": [*state["messages"], *results]}


def _route_after_decision(state: ChatState) -> str:
    last_message = state["messages"][-1]
    if not isinstance(last_message, AIMessage):
        return "decide"
    return "act" if last_message.tool_calls else END


def _route_after_tools(state: ChatState, runtime: Runtime[ChatContext]) -> str:
    """End after a plan or a proposal, whose text is the reply, to save a model request."""
    turn = runtime.context.turn
    return END if turn.llm is None or turn.plan or turn.proposal else "decide"


@cache
def build_chat_graph() -> Any:
    """Return the compiled graph, which is stateless and shared by all conversations."""
    graph = StateGraph(ChatState, context_schema=ChatContext)
    graph.add_node("decide", _decide_next_action).add_node("act", _execute_tool_calls)
    graph.add_edge(START, "decide")
    graph.add_conditional_edges("decide", _route_after_decision, ["act", "decide", END])
    graph.add_conditional_edges("act", _route_after_tools, ["decide", END])
    return graph.compile()


def run_turn(context: ChatContext) -> list[AnyMessage]:
    """Run the chat graph for `context.turn`, and return the messages that it produced."""
    with disable_langsmith_tracing():
        config = {"recursion_limit": 2 * MAX_TURNS + 4}
        return build_chat_graph().invoke({"messages": []}, config, context=context)["messages"]
