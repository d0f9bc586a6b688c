"""Creates, validates and dispatches tool calls, for builds and for conversations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import cleandoc
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ValidationError

from funscene.memory.trace import Trace
from funscene.scene.errors import RequestError
from funscene.scene.graph import format_validation_error

type ToolCallSpecs = list[tuple[str, dict[str, Any]]]  # Each tool's name and arguments.


@dataclass(frozen=True)
class Tool:
    """A request schema, whose docstring is the tool's description, and its handler."""

    request_type: type[BaseModel]
    handler: Callable[[Any, Any], BaseModel]  # Takes the agent's context and the request.


def build_tool_schemas(tools: Mapping[str, Tool]) -> list[dict[str, Any]]:
    """Return an OpenAI function schema for each of `tools`, named by its key."""
    schemas = []
    for name, tool in tools.items():
        schema = convert_to_openai_tool(tool.request_type)
        description = cleandoc(tool.request_type.__doc__ or "")
        schema["function"] |= {"name": name, "description": description}
        schemas.append(schema)
    return schemas


def execute_tool_call(
    tools: Mapping[str, Tool], context: object, trace: Trace, call: ToolCall
) -> ToolMessage:
    """Validate `call`, run its handler on `context`, and record a span in `trace`.

    A `RequestError` is returned as an error message, so that the policy can correct the call.
    """
    with trace.start_span("tool", call["name"], call["args"]) as span:
        try:
            if (tool := tools.get(call["name"])) is None:
                raise RequestError(f"No such tool in this state. Available: {', '.join(tools)}.")
            try:
                request = tool.request_type.model_validate(call["args"])
            except ValidationError as error:
                raise RequestError(
                    f"The arguments are invalid:\n{format_validation_error(error)}"
                ) from error
            result = tool.handler(context, request)
        except RequestError as error:
            span.error = str(error)
            return ToolMessage(
                span.error, tool_call_id=call["id"], name=call["name"], status="error"
            )
        span.output = result.model_dump(mode="json", exclude_none=True)
    return ToolMessage(
        result.model_dump_json(exclude_none=True), tool_call_id=call["id"], name=call["name"]
    )


def create_tool_call_message(calls: ToolCallSpecs, messages: list[AnyMessage]) -> AIMessage:
    """Return a message that issues `calls`, with ids that are unique after `messages`."""
    return AIMessage(
        "",
        tool_calls=[
            ToolCall(name=name, args=arguments, id=f"call_{len(messages)}_{index}")
            for index, (name, arguments) in enumerate(calls)
        ],
    )


def normalize_tool_calls(reply: AIMessage, turn_index: int) -> AIMessage:
    """Return `reply` in a form that providers accept as history. `turn_index` makes new ids unique.

    They reject an empty turn, a call without a unique id, and arguments that are not JSON. Those
    arguments are replaced with a marker field, which then fails the tool's validation.
    """
    calls = reply.tool_calls + [
        {"name": call["name"] or "unnamed", "args": {"not_valid_json": True}, "id": call["id"]}
        for call in reply.invalid_tool_calls
    ]
    call_ids = [call["id"] for call in calls]
    for index, call in enumerate(calls):
        if not call["id"] or call_ids.count(call["id"]) > 1:
            call["id"] = f"call_{turn_index}_{index}"
    return AIMessage(
        reply.content or ("" if calls else "(no reply)"),
        tool_calls=calls,
        additional_kwargs={
            key: value for key, value in reply.additional_kwargs.items() if key != "tool_calls"
        },
        response_metadata=reply.response_metadata,
    )
