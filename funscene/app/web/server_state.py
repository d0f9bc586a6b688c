"""The state that all routes share."""

from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Annotated

from fastapi import Depends, Request

import funscene
from funscene.agent.chat.conversation import Conversation
from funscene.api import Scene
from funscene.export.page_data import PageData
from funscene.memory.scene_directory import CACHE_DIRECTORY, RESUME_DIRECTORY, resolve_safe_path
from funscene.models.provider import Provider

MAX_CONVERSATIONS = 64


@dataclass
class ServerState:
    """The served scene, and each browser tab's conversation. It is thread-safe.

    `providers` maps each model name that the chat offers to its text and vision providers.
    `comparison_directories` are other builds of the same capture.
    """

    scene_directory: Path
    models_directory: Path | None = None
    providers: dict[str, tuple[Provider, Provider]] = field(default_factory=dict)
    comparison_directories: list[Path] = field(default_factory=list)
    _conversations: OrderedDict[str, Conversation] = field(default_factory=OrderedDict)
    _lock: Lock = field(default_factory=Lock)
    _scene: Scene | None = None
    _page_data: PageData | None = None

    @property
    def scene(self) -> Scene:
        """The scene. It is loaded lazily, because its first build may still be running."""
        with self._lock:
            if self._scene is None:
                self._scene = funscene.load(self.scene_directory, models=self.models_directory)
            return self._scene

    @property
    def page_data(self) -> PageData:
        """The page's data for the current snapshot, cached until the graph changes."""
        snapshot = self.scene.store.snapshot
        with self._lock:
            if self._page_data is None or self._page_data.graph_index is not snapshot.graph_index:
                self._page_data = PageData(snapshot.graph_index, snapshot.cloud)
            return self._page_data

    def get_conversation(self, tab_id: str) -> Conversation:
        """Return or create the conversation of `tab_id`, in an LRU cache of `MAX_CONVERSATIONS`."""
        new_conversation = self.scene.conversation()
        with self._lock:
            conversation = self._conversations.setdefault(tab_id, new_conversation)
            self._conversations.move_to_end(tab_id)
            if len(self._conversations) > MAX_CONVERSATIONS:
                self._conversations.popitem(last=False)
            return conversation

    def find_file(self, *parts: str) -> Path | None:
        """Return the file at `parts` in the scene directory; None if it is absent or outside."""
        return resolve_safe_path(self.scene_directory, *parts)

    def find_resume_file(self, name: str) -> Path | None:
        """Return the file `name` of a running or interrupted build, if it exists."""
        return self.find_file(CACHE_DIRECTORY, RESUME_DIRECTORY, name)


def _get_server_state(request: Request) -> ServerState:
    return request.app.state.server_state


ServerStateDependency = Annotated[ServerState, Depends(_get_server_state)]
