"""Limits on a policy's turns, which stop an LLM that loops or never finishes a phase."""

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from funscene.agent.build.state import Phase

MAX_TURNS: dict[Phase, int] = {"perceive": 12, "local": 6, "remote": 8}
MAX_REMINDERS = 2
MAX_IDENTICAL_TURNS = 3  # Consecutive turns with the same calls and arguments.
MAX_CALLS_PER_TURN = 16


def find_limit_violation(
    phase: Phase, messages: list[AnyMessage], limits_calls: bool
) -> str | None:
    """Describe the limit that the policy has exceeded in `phase`, or return None.

    `messages` ends with the policy's latest tool calls, or with a reminder. `limits_calls` enables
    `MAX_CALLS_PER_TURN`. The description completes a sentence that starts with the policy's name.
    """
    turns = [message for message in messages if isinstance(message, AIMessage)]
    calls_by_turn = [[(call["name"], call["args"]) for call in turn.tool_calls] for turn in turns]
    last_calls = calls_by_turn[-1]
    reminder_count = sum(isinstance(message, HumanMessage) for message in messages[1:])
    if reminder_count > MAX_REMINDERS:
        if turns[-1].response_metadata.get("finish_reason") == "length":
            return "was cut off by its server's limit on tokens"
        if not any(calls_by_turn):
            return "never called a tool; it, or its server, may not support tool calls"
        return f"stopped with work left after {MAX_REMINDERS} reminders. {messages[-1].text}"
    last_error = _describe_last_error(messages)
    if last_calls and calls_by_turn[-MAX_IDENTICAL_TURNS:] == [last_calls] * MAX_IDENTICAL_TURNS:
        return f"is looping: it made the same call {MAX_IDENTICAL_TURNS} times in a row{last_error}"
    if limits_calls and len(last_calls) > MAX_CALLS_PER_TURN:
        return f"is looping: it made {len(last_calls)} calls in one turn"
    if len(turns) > MAX_TURNS[phase]:
        return f"is looping: it did not finish in {MAX_TURNS[phase]} turns{last_error}"
    return None


def _describe_last_error(messages: list[AnyMessage]) -> str:
    """Return a sentence suffix for a tool error in the last three `messages`, if there is one."""
    for message in reversed(messages[-3:]):
        if isinstance(message, ToolMessage) and message.status == "error":
            return f". Its last call was rejected: {' '.join(message.text.split())}"
    return ""
