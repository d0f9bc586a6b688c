"""Conversations with the rule policy, and with a mock language model."""

import json
import re
import shutil

import pytest

import funscene
from funscene.scene.errors import PolicyError, ProviderError, RequestError
from tests.support.llm_server import ErrorResponse, count_images, get_message_text, get_tool_results
from tests.support.processes import run_cli


def test_chat_command_continues_after_invalid_line_and_writes_trace(study):
    lines = ["open the top drawer", "x" * 3000, "", "and the one below it?", "quit", "never read"]
    result = run_cli("chat", study.path, stdin="\n".join(lines))
    assert result.returncode == 0
    assert "over 2000 characters" in result.stderr
    assert re.findall(r"(?m)^Use the \w+ \((\w+)\)", result.stdout) == ["h0", "h1"]
    state_spans = [span for span in study.trace("last") if span.type == "state"]
    assert [span.nodes[0] for span in state_spans] == ["h0", "h1"]


def test_model_receives_retrieved_nodes_and_reply_is_streamed(study, server):
    def generate_reply(request):
        if not (tool_results := get_tool_results(request)):
            return [
                ("filter_by_position", {"among": "drawer", "places": ["bottom"]}),
                ("count", {}),
            ]
        return f"Pull [{json.loads(tool_results[0])['edges'][0]['element']}] now."

    server.model = generate_reply
    scene = funscene.load(study.path, **server.settings)
    chunks = []
    answer = scene.ask("Open the bottom drawer", on_text=chunks.append)
    assert answer.nodes == ["h2"]
    assert "".join(chunks) == answer.text and len(chunks) == 3
    prompt = get_message_text(server.requests[0]["messages"][-1])
    assert '"h2"' in prompt and '"fan"' not in prompt

    scene.ask("Thanks")
    assert get_message_text(server.requests[2]["messages"][2]) == "Pull [h2] now."
    assert sum(span.tokens.get("input", 0) for span in scene.trace("last")) == 400


def test_reply_that_cites_unknown_node_is_retried(study, server):
    replies = iter(["Use [n99].", "There is none."])
    server.model = lambda _: next(replies)
    assert funscene.load(study.path, **server.settings).ask("Open the safe").nodes == []
    assert "no node n99" in get_message_text(server.requests[-1]["messages"][-1])


def test_model_goal_without_edge_is_rejected(study, server):
    goal = {"action": "on", "element": "h0", "object": "fan"}
    server.model = lambda _: [("plan", {"goals": [goal]})]
    with pytest.raises(PolicyError):
        funscene.load(study.path, **server.settings).plan("Turn on the fan")
    assert "no edge from h0 to fan" in get_tool_results(server.requests[-1])[0]


def test_model_correction_is_stored_only_after_confirmation(study, server):
    server.model = lambda _: [("correct", {"change": "link", "ids": ["s1", "fan"]})]
    scene = funscene.load(study.path, **server.settings)
    assert scene.ask("The right one is the fan's").proposal
    assert not scene.edits()
    scene.ask("yes")
    assert len(scene.edits()) == len(server.requests) == 1


def test_look_tool_sends_crop_to_vision_model(built, server, tmp_path):
    def generate_reply(request):
        if count_images(request):
            return "It is steel."
        if tool_results := get_tool_results(request):
            return tool_results[0]
        return [("look", {"id": built.nodes[0].id, "question": "Metal?"})]

    server.model = generate_reply
    scene = funscene.load(shutil.copytree(built.path, tmp_path / "scene"), **server.settings)
    assert "steel" in scene.ask("What is it made of?").text


def test_authentication_failure_raises_provider_error(study, server):
    server.model = lambda _: ErrorResponse(401)
    with pytest.raises(ProviderError, match="refused the key"):
        funscene.load(study.path, **server.settings).ask("Open the drawer", on_text=print)
    assert len(server.requests) == 1


def test_load_ignores_provider_in_environment(study, server, monkeypatch):
    monkeypatch.setenv("FUNSCENE_LLM", server.settings["llm"])
    monkeypatch.setenv("FUNSCENE_BASE_URL", server.url)
    assert funscene.load(study.path).ask("Open the drawer").nodes
    assert not server.requests


def test_ask_rejects_unknown_frame(study):
    with pytest.raises(RequestError, match="funscene align"):
        study.ask("Open the drawer", frame="map")
