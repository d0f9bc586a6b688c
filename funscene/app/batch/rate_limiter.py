"""The request rate limit that all workers of a batch share."""

import time
from threading import Lock


class RateLimiter:
    """Spaces calls to `acquire` at least `60 / requests_per_minute` seconds apart.

    A backend hosts one instance in a separate process, so that no worker can die holding its lock.
    """

    def __init__(self, requests_per_minute: float) -> None:
        self._interval_s = 60 / requests_per_minute
        self._next_request_time_s = 0.0
        self._lock = Lock()

    def acquire(self) -> None:
        """Block until the next request may be sent."""
        with self._lock:
            time.sleep(max(0, self._next_request_time_s - time.monotonic()))
            self._next_request_time_s = time.monotonic() + self._interval_s
