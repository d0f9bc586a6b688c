"""The retry policy of `RemoteLLM`, against a loopback server."""

from email.utils import formatdate
from time import time

import pytest

from funscene.models.remote_llm import RemoteLLM
from funscene.scene.errors import ProviderError
from tests.support.llm_server import ErrorResponse


@pytest.fixture
def llm(server):
    return RemoteLLM(server.settings["llm"], server.settings["base_url"])


@pytest.fixture
def delays_s(monkeypatch):
    recorded_delays_s = []
    monkeypatch.setattr("funscene.models.remote_llm.sleep", recorded_delays_s.append)
    return recorded_delays_s


def test_server_errors_back_off_exponentially_within_rate_limit(llm, server, delays_s, monkeypatch):
    request_counts = []
    monkeypatch.setattr(
        RemoteLLM, "wait_for_rate_limit", lambda: request_counts.append(len(server.requests))
    )
    server.model = lambda _: ErrorResponse(503)
    with pytest.raises(ProviderError, match="attempt 4") as error_info:
        llm.ping()
    assert delays_s == [1, 2, 4]
    assert request_counts == [0, 1, 2, 3]
    assert error_info.value.__cause__ is None and error_info.value.__suppress_context__


def test_retry_after_accepts_http_date(llm, server, delays_s):
    def reply_after_one_error(_):
        if len(server.requests) > 1:
            return "OK"
        return ErrorResponse(429, headers={"Retry-After": formatdate(time() + 60, usegmt=True)})

    server.model = reply_after_one_error
    llm.ping()
    assert delays_s == [pytest.approx(55, abs=5)]


def test_retry_after_above_maximum_fails_without_retry(llm, server, delays_s):
    server.model = lambda _: ErrorResponse(429, headers={"Retry-After": "3600"})
    with pytest.raises(ProviderError, match="3600 s"):
        llm.ping()
    assert delays_s == [] and len(server.requests) == 1
