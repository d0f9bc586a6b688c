"""The build graph's checkpointed state, and the policy protocol. Arrays stay in the workspace."""

from typing import Any, Literal, Protocol, TypedDict

from langchain_core.messages import AIMessage, AnyMessage

type Phase = Literal["perceive", "local", "remote"]


class BuildInput(TypedDict, total=False):
    """The arguments of `funscene.build`, for a run that LangGraph Studio starts."""

    capture: str
    out: str
    settings: dict[str, Any]


class BuildState(BuildInput, total=False):
    """The state that each checkpoint stores. It holds only ids and text."""

    messages: list[AnyMessage]  # Of the current phase: its prompt, then calls and results.
    # Every tool call so far, with its phase. Replaying them reconstructs the workspace.
    tool_call_log: list[dict[str, Any]]


class Policy(Protocol):
    """Selects the tool calls of a build."""

    name: str

    def select_tool_calls(self, phase: Phase, messages: list[AnyMessage]) -> AIMessage:
        """Return the next calls, given the phase's `messages`. No calls asks to end `phase`."""
        ...

    def evict_cached_responses(self, phase: Phase, messages: list[AnyMessage]) -> None:
        """Remove the cached responses of a failed `phase`, so that a rerun does not replay them."""
        ...
