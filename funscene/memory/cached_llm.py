"""The client through which every LLM request is cached, counted, traced and validated."""

import base64
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from PIL import Image
from pydantic import BaseModel, ValidationError

from funscene.memory.cache import ResultCache, compute_content_key
from funscene.memory.scene_directory import CROPS_DIRECTORY, MODEL_INPUT_PREFIX
from funscene.memory.trace import Trace
from funscene.models.provider import Provider, TextCallback
from funscene.prompts.render import render_prompt
from funscene.scene.errors import BudgetError, PolicyError
from funscene.scene.graph import format_validation_error

# Number of follow-up requests that ask the model to correct an invalid structured reply.
MAX_REPAIR_ATTEMPTS = 2
JPEG_QUALITY = 88


@dataclass
class LLMUsage:
    """Totals over the requests of one `LLMClient`. Cache hits add only to `cached_reply_count`."""

    request_count: int = 0
    image_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_reply_count: int = 0

    def __str__(self) -> str:
        return (
            f"Used {self.request_count} requests and {self.image_count} pictures; tokens: "
            f"{self.input_tokens} in, {self.output_tokens} out. "
            f"Cached replies: {self.cached_reply_count}."
        )


class LLMClient:
    """Sends requests to the `chat` and `vision` providers, and records each as a span of `trace`.

    Images that are sent are saved under `output_directory`, and replies are stored in `cache`. A
    conversation passes None for both. After `max_requests` uncached requests, the next one raises
    `BudgetError`.
    """

    def __init__(
        self,
        chat: Provider,
        vision: Provider,
        output_directory: Path | None,
        cache: ResultCache | None,
        trace: Trace,
        max_requests: int | None = None,
    ) -> None:
        self.chat = chat
        self.vision = vision
        self.usage = LLMUsage()
        self._output_directory = output_directory
        self._cache = cache or ResultCache(None)
        self._trace = trace
        self._max_requests = max_requests

    def complete_chat(
        self,
        messages: Sequence[BaseMessage],
        tools: Sequence[dict[str, Any]],
        on_text: TextCallback | None = None,
    ) -> AIMessage:
        """Return the chat model's reply to `messages`, which may call the `tools` (JSON schemas).

        `on_text` receives the text of an uncached reply as it is streamed.
        """
        return self._send_request(self.chat, messages, tools=tools, on_text=on_text)

    def evict_conversation(
        self, messages: Sequence[BaseMessage], tools: Sequence[dict[str, Any]]
    ) -> None:
        """Delete the cached reply to each prefix of `messages`.

        The next build then sends new requests instead of replaying a failed conversation.
        """
        prefixes = (messages[:end] for end in range(1, len(messages) + 1))
        self._cache.delete_entries(
            _compute_request_key(self.chat, prefix, tools, None) for prefix in prefixes
        )

    def complete_text(
        self, prompt: str, images: Sequence[Image.Image], node_ids: Sequence[str] = ()
    ) -> str:
        """Return the vision model's reply to `prompt` and `images`. `node_ids` tag its span."""
        message, crop_paths = self._create_user_message(prompt, images)
        reply = self._send_request(self.vision, [message], crop_paths=crop_paths, node_ids=node_ids)
        return reply.text.strip()

    def complete_structured[Reply: BaseModel](
        self,
        prompt: str,
        reply_type: type[Reply],
        images: Sequence[Image.Image] = (),
        node_ids: Sequence[str] = (),
        find_error: Callable[[Reply], str | None] = lambda _: None,
    ) -> Reply:
        """Return the reply to `prompt` as a `reply_type` (structured output).

        Uses the vision model if there are `images`, and otherwise the chat model. Some servers
        ignore `response_format`, so the schema is in the prompt too. A reply that fails
        validation, or for which `find_error` returns a message, is sent back for correction up
        to MAX_REPAIR_ATTEMPTS times; then `PolicyError` is raised. `node_ids` tag the spans.
        """
        provider = self.vision if images else self.chat
        schema = reply_type.model_json_schema()
        format_instructions = render_prompt(
            "reply_format", schema=json.dumps(schema, separators=(",", ":"))
        )
        message, crop_paths = self._create_user_message(
            f"{prompt}\n\n{format_instructions}", images
        )
        messages: list[BaseMessage] = [message]
        request_keys = []
        for _ in range(1 + MAX_REPAIR_ATTEMPTS):
            request_keys.append(_compute_request_key(provider, messages, (), schema))
            reply = self._send_request(
                provider, messages, schema=schema, crop_paths=crop_paths, node_ids=node_ids
            )
            try:
                parsed_reply = reply_type.model_validate_json(_extract_json(reply.text))
                if (error_message := find_error(parsed_reply)) is None:
                    return parsed_reply
            except ValidationError as error:
                error_message = format_validation_error(error)
            messages += [
                AIMessage(reply.text or "(empty)"),
                HumanMessage(render_prompt("repair", error_message=error_message)),
            ]
        self._cache.delete_entries(request_keys)
        raise PolicyError(
            f"{provider.name} gave no usable reply in {1 + MAX_REPAIR_ATTEMPTS} tries:\n"
            f"{error_message}\n"
            "Choose a more capable model, and test it with: funscene check-llm"
        )

    def _create_user_message(
        self, prompt: str, images: Sequence[Image.Image]
    ) -> tuple[HumanMessage, list[str]]:
        """Return the message, and the path of each image relative to the output directory."""
        if not images:
            return HumanMessage(prompt), []
        content_blocks: list[Any] = [{"type": "text", "text": prompt}]
        crop_paths = []
        for image in images:
            jpeg_buffer = io.BytesIO()
            image.save(jpeg_buffer, "JPEG", quality=JPEG_QUALITY)
            jpeg_base64 = base64.b64encode(jpeg_buffer.getvalue()).decode()
            content_blocks.append(
                {"type": "image", "base64": jpeg_base64, "mime_type": "image/jpeg"}
            )
            digest = compute_content_key(jpeg_base64)[:12]
            crop_path = f"{CROPS_DIRECTORY}/{MODEL_INPUT_PREFIX}{digest}.jpg"
            crop_paths.append(crop_path)
            if self._output_directory:
                (self._output_directory / CROPS_DIRECTORY).mkdir(exist_ok=True)
                (self._output_directory / crop_path).write_bytes(jpeg_buffer.getvalue())
        return HumanMessage(content_blocks), crop_paths

    def _send_request(
        self,
        provider: Provider,
        messages: Sequence[BaseMessage],
        tools: Sequence[dict[str, Any]] = (),
        schema: dict[str, Any] | None = None,
        crop_paths: Sequence[str] = (),
        node_ids: Sequence[str] = (),
        on_text: TextCallback | None = None,
    ) -> AIMessage:
        """Return the reply from the cache or from `provider`, and record its span and usage."""

        def fetch_reply() -> dict[str, Any]:
            if self._max_requests is not None and self.usage.request_count >= self._max_requests:
                raise BudgetError(
                    f"The build reached its limit of {self._max_requests} model requests before it "
                    "finished.\nRun the same command again to resume, or raise --max-requests."
                )
            self.usage.request_count += 1
            self.usage.image_count += len(crop_paths)
            return provider.complete(messages, tools, schema, on_text).model_dump(mode="json")

        span_input = _serialize_new_messages(messages)
        with self._trace.start_span("model", provider.name, span_input) as span:
            span.crops = list(crop_paths) if self._output_directory else []
            span.nodes = list(node_ids)
            serialized_reply, span.cached = self._cache.get_or_compute(
                _compute_request_key(provider, messages, tools, schema), fetch_reply
            )
            reply = AIMessage.model_validate(serialized_reply)
            tool_calls = [
                {"name": call["name"], "args": call["args"]}
                for call in [*reply.tool_calls, *reply.invalid_tool_calls]
            ]
            span.output = {"text": reply.text} | ({"tool_calls": tool_calls} if tool_calls else {})
            if span.cached:
                self.usage.cached_reply_count += 1
            elif usage := reply.usage_metadata:
                span.tokens = {"input": usage["input_tokens"], "output": usage["output_tokens"]}
                self.usage.input_tokens += usage["input_tokens"]
                self.usage.output_tokens += usage["output_tokens"]
        return reply


def describe_missing_ids(expected_ids: Sequence[str], actual_ids: Sequence[str]) -> str | None:
    """Return a repair message that lists the `expected_ids` not in `actual_ids`, or None."""
    missing_ids = [expected_id for expected_id in expected_ids if expected_id not in actual_ids]
    return f"  It has no entry for: {', '.join(missing_ids)}" if missing_ids else None


def _serialize_new_messages(messages: Sequence[BaseMessage]) -> list[dict[str, str]]:
    """Return the messages after the last model reply. Earlier spans contain the others."""
    start = max(
        (index + 1 for index, message in enumerate(messages) if isinstance(message, AIMessage)),
        default=0,
    )
    return [{"role": message.type, "text": message.text} for message in messages[start:]]


def _compute_request_key(
    provider: Provider,
    messages: Sequence[BaseMessage],
    tools: Sequence[dict[str, Any]],
    schema: dict[str, Any] | None,
) -> str:
    contents = [
        (message.type, message.content, getattr(message, "tool_calls", None))
        for message in messages
    ]
    return compute_content_key(provider.name, provider.endpoint, contents, list(tools), schema)


def _extract_json(text: str) -> str:
    """Return the JSON object in `text`, without code fences, prose or a `<think>` block."""
    text = text.rpartition("</think>")[2]
    return text[text.find("{") : text.rfind("}") + 1] if "{" in text else text
