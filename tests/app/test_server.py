import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import funscene
from funscene.app.web.server import create_listening_socket
from funscene.memory.build_status import mark_watched
from funscene.models.presets import create_providers
from funscene.scene.errors import RequestError
from funscene.scene.settings import Settings
from tests.support.llm_server import ErrorResponse
from tests.support.web_server import serve_scene


@pytest.fixture
def client(study):
    with (
        serve_scene(study.path) as origin,
        httpx.Client(base_url=origin, trust_env=False) as client,
    ):
        yield client


def create_rename_request(node, label):
    return {"change": "rename", "ids": [node.id], "centers": [node.center], "label": label}


def test_cross_site_and_oversized_requests_are_rejected(client):
    assert client.get("/api/room").status_code == 200
    for headers in (
        {"Host": "evil.example"},
        {"Host": "localhost.evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.get("/api/room", headers=headers).status_code == 403
    assert client.post("/api/chat", json={"text": "x" * 40_000}).status_code == 413
    assert client.post("/api/chat", content=iter([b"{}"])).status_code == 411
    assert "over 2000" in client.post("/api/chat", json={"text": "x" * 3000}).json()["error"]
    assert client.get("/docs").status_code == 404


def test_configured_token_is_required(study):
    with (
        serve_scene(study.path, token="t" * 20) as origin,
        httpx.Client(base_url=origin, trust_env=False) as client,
    ):
        assert client.get("/api/room").status_code == client.get("/?token=é").status_code == 401
        assert client.get("/api/room", headers={"Authorization": f"Bearer {'t' * 20}"}).is_success
        assert client.get(f"/?token={'t' * 20}").headers["location"] == "/"
        assert client.get("/api/room").is_success


def test_path_traversal_and_symlinks_are_rejected(client, study, tmp_path):
    (tmp_path / "secret.jpg").write_text("secret")
    (tmp_path / "secret.jsonl").write_text('{"id":1,"type":"state","name":"secret","started":0}\n')
    (study.path / "crops").mkdir()
    (study.path / "crops" / "link.jpg").symlink_to(tmp_path / "secret.jpg")
    (study.path / "conversations").symlink_to(tmp_path)
    for name in (
        "../../secret.jpg",
        str(tmp_path / "secret.jpg"),
        "link.jpg",
        "\0.jpg",
        "x" * 999 + ".jpg",
    ):
        assert client.get("/api/crop", params={"name": name}).status_code == 404
    for run in ("secret", "../../secret", str(tmp_path / "secret")):
        assert client.get("/api/trace", params={"run": run}).json() == []
    assert client.get("/%2e%2e/api.py").status_code == 404


def test_concurrent_edits_all_apply_and_a_stale_edit_conflicts(client, study):
    nodes = study.nodes[:8]
    bodies = [create_rename_request(node, f"a {node.id}") for node in nodes]
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda body: client.post("/api/edits", json=body), bodies))
    assert all(response.is_success for response in responses)
    assert [node.label for node in study.nodes[:8]] == [f"a {node.id}" for node in nodes]
    moved_node = nodes[0].model_copy(update={"center": (9, 9, 9)})
    assert (
        client.post("/api/edits", json=create_rename_request(moved_node, "other")).status_code
        == 409
    )


def test_chat_selects_the_model_by_name_and_redacts_the_api_key(study, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    providers = {"openai:scripted": create_providers(Settings(**server.settings))}
    with (
        serve_scene(study.path, providers=providers) as origin,
        httpx.Client(base_url=origin, trust_env=False) as client,
    ):

        def ask_model(model):
            response = client.post(
                "/api/chat", json={"text": "Open the top drawer", "model": model}
            )
            assert "sk-very" not in response.text + client.get("/api/status").text
            return [json.loads(line) for line in response.text.splitlines()]

        assert ask_model(None)[-1]["answer"]["nodes"][0] == "h0" and not server.requests
        server.model = lambda _: "Pull [h1] with sk-very-secret"
        assert [event.get("text") for event in ask_model("openai:scripted")][:2] == [
            "Pull",
            " [h1]",
        ]
        server.model = lambda _: ErrorResponse(401, "bad key sk-very-secret")
        assert "refused the key" in ask_model("openai:scripted")[-1]["error"]
        assert "not named" in ask_model("openai:other")[0]["error"]


def test_port_in_use_is_reported():
    with (
        create_listening_socket("127.0.0.1", 0) as server_socket,
        pytest.raises(RequestError, match="in use"),
    ):
        create_listening_socket("127.0.0.1", server_socket.getsockname()[1])


def test_preview_is_served_during_a_build_and_does_not_change_the_graph(
    built, capture, detector, tmp_path, monkeypatch
):
    monkeypatch.setattr("funscene.agent.build.preview.PREVIEW_INTERVAL_S", 0)
    output_directory = tmp_path / "scene"
    node_counts = []
    original_detect = detector.detect
    with (
        serve_scene(output_directory) as origin,
        httpx.Client(base_url=origin, trust_env=False) as client,
    ):

        def detect_and_poll(*arguments):
            mark_watched(output_directory)
            if client.get("/api/status").json()["preview"]:
                node_counts.append(len(client.get("/api/room?preview=true").json()["nodes"]))
                assert client.get("/api/trace?run=running").json()[-1]["type"] == "model"
            return original_detect(*arguments)

        monkeypatch.setattr(detector, "detect", detect_and_poll)
        assert funscene.build(capture, output_directory).graph == built.graph
        assert node_counts[0] > 5 and not client.get("/api/status").json()["building"]


def test_compare_reports_gained_nodes_and_edges(built, tmp_path):
    other_scene = funscene.load(shutil.copytree(built.path, tmp_path / "other"))
    other_scene.apply(other_scene.ask("delete the lamp").proposal)
    with serve_scene(built.path, comparison_directories=[other_scene.path]) as origin:
        result = httpx.get(f"{origin}/api/compare?other=0", trust_env=False).json()
    assert [node["label"] for node in result["nodes_gained"]] == ["lamp"]
    assert not result["nodes_lost"]
    assert len(result["edges_gained"]) == 1 and result["costs"][0]["passes"] > 0


def test_notebook_html_has_an_image_and_escaped_labels(study):
    study.apply(study.ask("rename the fan to <b>fan</b>").proposal)
    html = study._repr_html_()
    assert "<img" in html and "&lt;b&gt;fan" in html and "<b>" not in html
