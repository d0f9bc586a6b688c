"""The chat route."""

import json
from collections.abc import Iterator
from queue import SimpleQueue
from threading import BoundedSemaphore, Thread
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from funscene.app.web.server_state import ServerStateDependency
from funscene.qa.answer import validate_text
from funscene.scene.errors import FunsceneError, RequestError

MAX_CONCURRENT_ANSWERS = 8
MAX_HIGHLIGHTED_NODES = 50
router = APIRouter(prefix="/api")
_answer_semaphore = BoundedSemaphore(MAX_CONCURRENT_ANSWERS)


class ChatRequest(BaseModel):
    """One user message. Without a `model`, the local parser answers."""

    text: str
    tab: str = Field("", max_length=64)  # Each browser tab has its own conversation.
    model: str | None = None
    selected: str | None = None  # The id of the node that "this" refers to.


@router.post("/chat")
def stream_answer(state: ServerStateDependency, request: ChatRequest) -> StreamingResponse:
    """Stream JSON lines: `{"text"}` chunks, and then one `{"answer", "run"}` or `{"error"}`."""
    validate_text(request.text)
    if request.model is not None and request.model not in state.providers:
        raise RequestError("That model was not named with --llm when the server started.")
    conversation = state.get_conversation(request.tab)
    events = SimpleQueue[dict[str, Any]]()
    if not _answer_semaphore.acquire(blocking=False):
        raise HTTPException(
            429, f"{MAX_CONCURRENT_ANSWERS} questions are being answered. Try again shortly."
        )

    def produce_events() -> None:
        final_event: dict[str, Any] = {"error": "The answer failed. See the server's log."}
        try:
            conversation.providers = state.providers.get(request.model or "")
            if request.selected:
                conversation.select_node(request.selected)
            answer = conversation.ask(
                request.text, on_text=lambda chunk: events.put({"text": chunk})
            )
            answer.nodes = answer.nodes[:MAX_HIGHLIGHTED_NODES]
            final_event = {
                "answer": answer.model_dump(mode="json", exclude_none=True),
                "run": conversation.name,
            }
        except FunsceneError as error:
            final_event = {"error": str(error)}
        finally:
            _answer_semaphore.release()
            events.put(final_event)

    def encode_events() -> Iterator[str]:
        while True:
            event = events.get()
            yield json.dumps(event) + "\n"
            if "text" not in event:
                return

    Thread(target=produce_events, daemon=True).start()
    return StreamingResponse(encode_events(), media_type="application/x-ndjson")
