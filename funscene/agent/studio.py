"""The build graph for LangGraph Studio: no checkpointer, and sessions opened from its input."""

from contextlib import ExitStack
from pathlib import Path

from funscene.agent.build.graph import create_build_graph
from funscene.agent.build.session import BuildSession, open_build_session
from funscene.agent.build.state import BuildState
from funscene.scene.progress import Progress
from funscene.scene.settings import resolve_settings

_open_sessions: dict[str, tuple[ExitStack, BuildSession]] = {}  # By output directory.


def _get_session(state: BuildState) -> BuildSession:
    """Return the session for `state["out"]`. A new run, or a rewound one, opens a new session."""
    output_directory = state["out"]
    if output_directory in _open_sessions:
        stack, session = _open_sessions[output_directory]
        if (
            "tool_call_log" in state
            and not session.is_committed
            and session.executed_call_count <= len(state["tool_call_log"])
        ):
            return session
        del _open_sessions[output_directory]
        stack.close()
    settings = resolve_settings(**state.get("settings", {}))
    stack = ExitStack()
    session = stack.enter_context(
        open_build_session(Path(state["capture"]), Path(output_directory), settings, Progress())
    )
    _open_sessions[output_directory] = stack, session
    return session


graph = create_build_graph(_get_session)
