"""The `Provider` protocol: the interface to a language or vision-language model."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage

type TextCallback = Callable[[str], None]  # Receives each chunk of a streamed reply.


class Provider(Protocol):
    """A chat model, either remote or in this process."""

    name: str  # PROVIDER:MODEL
    endpoint: str  # Where requests are sent. It is shown to the user, and is part of cache keys.
    # Whether the model can reply in JSON about many numbered crops in one request.
    supports_contact_sheets: bool

    def ping(self) -> None:
        """Raise a `FunsceneError` unless the model is available and accepts the API key."""
        ...

    def complete(
        self,
        messages: Sequence[BaseMessage],
        tools: Sequence[dict[str, Any]] = (),
        schema: dict[str, Any] | None = None,
        on_text: TextCallback | None = None,
    ) -> AIMessage:
        """Return the reply to `messages`, streaming its text to `on_text` if that is supported.

        `tools` are the JSON schemas of callable tools, and `schema` is the reply's. A server may
        ignore both, so the caller must validate the reply.
        """
        ...
