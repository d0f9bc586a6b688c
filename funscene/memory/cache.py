"""A content-addressed cache of model results, keyed by the model and all of its inputs."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from funscene.scene.errors import SceneError


def compute_content_key(*parts: object) -> str:
    """Return the SHA-256 hex digest of `parts`.

    An array contributes its shape and bytes, and any other value its JSON. An object with no JSON
    form contributes its `repr`, so renaming its class or fields invalidates stored keys.
    """
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode() + part.tobytes())
        else:
            digest.update(json.dumps(part, sort_keys=True, default=repr).encode())
    return digest.hexdigest()


class ResultCache:
    """A key-value store of JSON values in the SQLite file `path`, or in memory if it is None."""

    def __init__(self, path: Path | None) -> None:
        # LangGraph may run a node on another thread, but funscene's nodes never run concurrently.
        self._connection = sqlite3.connect(
            path or ":memory:", isolation_level=None, check_same_thread=False
        )
        try:
            self._connection.execute("CREATE TABLE IF NOT EXISTS results (key PRIMARY KEY, value)")
        except sqlite3.DatabaseError as error:
            raise SceneError(f"The cache {path} is damaged ({error}). Delete it.") from error

    def get(self, key: str) -> Any:
        """Return the value stored under `key`, or None."""
        row = self._connection.execute("SELECT value FROM results WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, key: str, value: object) -> None:
        """Store the JSON-serializable `value` under `key`, replacing any previous value."""
        self._connection.execute("REPLACE INTO results VALUES (?, ?)", [key, json.dumps(value)])

    def get_or_compute(self, key: str, compute: Callable[[], Any]) -> tuple[Any, bool]:
        """Return `(value, is_cache_hit)` for `key`. On a miss, store the result of `compute()`."""
        if (value := self.get(key)) is not None:
            return value, True
        value = compute()
        self.put(key, value)
        return value, False

    def delete_entries(self, keys: Iterable[str]) -> None:
        """Delete the entries for `keys`, ignoring keys that are not stored."""
        self._connection.executemany("DELETE FROM results WHERE key = ?", [[key] for key in keys])

    def close(self) -> None:
        """Close the database connection."""
        self._connection.close()
