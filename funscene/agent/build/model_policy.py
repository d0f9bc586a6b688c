"""The policy in which an LLM issues the tool calls."""

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, SystemMessage

from funscene.agent.build.limits import MAX_TURNS
from funscene.agent.build.state import Phase
from funscene.agent.build.tool_registry import get_tool_schemas
from funscene.agent.tool_calls import normalize_tool_calls
from funscene.memory.cached_llm import LLMClient
from funscene.prompts.render import render_prompt


class ModelPolicy:
    """Sends each phase's messages and tool schemas to the chat model of `llm`."""

    def __init__(self, llm: LLMClient, has_images: bool, links_sequentially: bool) -> None:
        """`has_images` enables `view_crop`. `links_sequentially` is as in `BuildSchedule`."""
        self.name = llm.chat.name
        self._llm = llm
        self._has_images = has_images
        self._links_sequentially = links_sequentially

    def select_tool_calls(self, phase: Phase, messages: list[AnyMessage]) -> AIMessage:
        """Return the model's reply to `messages`."""
        tools = get_tool_schemas(phase, self._has_images)
        reply = self._llm.complete_chat(self._prepend_system_prompt(phase, messages), tools)
        return normalize_tool_calls(reply, len(messages))

    def evict_cached_responses(self, phase: Phase, messages: list[AnyMessage]) -> None:
        """Remove the cached reply to each prefix of `messages`."""
        tools = get_tool_schemas(phase, self._has_images)
        self._llm.evict_conversation(self._prepend_system_prompt(phase, messages), tools)

    def _prepend_system_prompt(self, phase: Phase, messages: list[AnyMessage]) -> list[BaseMessage]:
        template = phase if self._links_sequentially or phase == "perceive" else "all_edges"
        prompt = render_prompt("agent", task=render_prompt(template), turns=MAX_TURNS[phase])
        return [SystemMessage(prompt), *messages]
