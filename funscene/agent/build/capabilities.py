"""Probes, in three small requests, whether an LLM has the capabilities that a build needs."""

import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from langchain_core.messages import HumanMessage
from PIL import Image

from funscene.agent.build.tool_registry import get_tool_schemas
from funscene.memory.cache import ResultCache
from funscene.memory.cached_llm import LLMClient
from funscene.memory.trace import Trace
from funscene.models.presets import create_providers
from funscene.prompts.replies import ColorAnswer
from funscene.scene.errors import PolicyError, ProviderError
from funscene.scene.settings import Settings

# Blue is excluded because a model without image input tends to answer it.
PROBE_COLORS = ("red", "green", "yellow", "purple", "orange")


def probe_model_capabilities(settings: Settings) -> Iterator[tuple[str, str | None]]:
    """Yield each capability of the models in `settings`, with None or with an error message."""
    chat, vision = create_providers(settings)
    for provider in dict.fromkeys([chat, vision]):
        provider.ping()
    probes: dict[str, Callable[[LLMClient], str | None]] = {
        "calls tools": _probe_tool_calls,
        "returns a schema": _probe_structured_output,
        "sees a picture": _probe_image_input,
    }
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(ResultCache(Path(directory, "cache"))) as cache,
    ):
        llm = LLMClient(chat, vision, Path(directory), cache, Trace(Path(directory, "trace")))
        for capability, run_probe in probes.items():
            try:
                yield capability, run_probe(llm)
            except (PolicyError, ProviderError) as error:
                cause_lines = str(error).splitlines()[:-1]  # The last line is advice.
                yield capability, " ".join(" ".join(cause_lines).split())


def _probe_tool_calls(llm: LLMClient) -> str | None:
    request = HumanMessage("Call the fuse tool to reject the node n7.")
    calls = llm.complete_chat([request], get_tool_schemas("perceive", has_images=True)).tool_calls
    if any(call["name"] == "fuse" and call["args"].get("reject") == ["n7"] for call in calls):
        return None
    return "It made the wrong call." if calls else "It replied without calling a tool."


def _probe_structured_output(llm: LLMClient) -> str | None:
    color = llm.complete_structured("What colour is a ripe banana?", ColorAnswer).color
    return None if "yellow" in color.lower() else f"It said that a banana is {color[:40]!r}."


def _probe_image_input(llm: LLMClient) -> str | None:
    color = random.choice(PROBE_COLORS)
    image = Image.new("RGB", (256, 256), color)
    reply = llm.complete_text("What colour is this picture? Answer in one word.", [image])
    return None if color in reply.lower() else f"Shown {color}, it said {reply[:60]!r}."
