"""End-to-end builds through the real ChatOpenAI client, against a loopback server."""

import json
import socket
from itertools import count

import pytest

import funscene
from funscene.scene.detections import Detections
from funscene.scene.errors import BudgetError, PolicyError, ProviderError
from tests.support import raycast_room as room
from tests.support.ground_truth import get_parent_nodes
from tests.support.llm_server import (
    ErrorResponse,
    count_images,
    generate_scripted_reply,
    get_message_text,
    get_state_name,
    get_tool_results,
)
from tests.support.processes import run_cli
from tests.support.scene_files import read_scene_files

API_KEY = "sk-secret-0123456789"


@pytest.fixture
def build(capture, tmp_path, server, detector):
    return lambda **overrides: funscene.build(
        capture, tmp_path / "scene", **server.settings | overrides
    )


@pytest.fixture
def retry_delays(monkeypatch):
    """The seconds that the client would have slept before each retry."""
    delays = []
    monkeypatch.setattr("funscene.models.remote_llm.sleep", delays.append)
    return delays


def get_edge_keys(scene):
    return {(edge.element, edge.object, edge.kind) for edge in scene.edges}


def create_perceive_model(*turns):
    """Return a model whose perceive `turns` follow its first. Each takes the tool results."""

    def generate_reply(request):
        turn_count = sum(message["role"] == "assistant" for message in request["messages"])
        if get_state_name(request) == "perceive" and 1 <= turn_count <= len(turns):
            return turns[turn_count - 1](get_tool_results(request))
        return generate_scripted_reply(request)

    return generate_reply


def get_ids_by_label(fuse_result, label, group="nodes"):
    return [row["id"] for row in json.loads(fuse_result)[group] if row["label"] == label]


def test_llm_policy_builds_the_same_edges_as_the_rule_policy(build, server, built):
    scene = build()
    assert get_edge_keys(scene) == get_edge_keys(built)
    assert {edge.relation for edge in scene.edges} == {"pull to open", "turn on"}
    assert all(
        node.description.startswith("A plain") for node in scene.nodes if node.label != "cabinet"
    )
    calls = [
        span for span in scene.trace() if span.name == "openai:scripted" and span.type == "model"
    ]
    assert len(calls) == len(server.requests) - 1  # The first request is a ping.
    assert all(span.tokens == {"input": 100, "output": 10} and span.input for span in calls)
    crops = [crop for span in calls for crop in span.crops]
    assert len(crops) == sum(map(count_images, server.requests))
    assert all((scene.path / crop).exists() for crop in crops)


def test_llm_policy_uses_at_most_a_tenth_of_the_paper_preset_requests(build, server, built):
    build()
    agent_request_count = len(server.requests)
    scene = build(preset="paper")
    assert len(get_edge_keys(scene)) == len(get_edge_keys(built)) and len(scene.nodes) == len(
        built.nodes
    )
    assert len(server.requests) - agent_request_count >= 10 * agent_request_count


def test_fuse_corrections_change_the_graph(build, server):
    def correct_nodes(results):
        handles, lamps = (
            get_ids_by_label(results[1], "handle"),
            get_ids_by_label(results[1], "lamp"),
        )
        rename = {"node": lamps[0], "label": "Fan"}
        return [
            (
                "fuse",
                {
                    "reject": get_ids_by_label(results[1], "light switch"),
                    "rename": [rename],
                    "merge": [handles[1:3]],
                },
            ),
            ("caption", {"nodes": handles}),
        ]

    server.model = create_perceive_model(correct_nodes)
    scene = build()
    assert not any(span.error for span in scene.trace())
    labels = [node.label for node in scene.nodes]
    assert "light switch" not in labels and "fan" in labels and labels.count("handle") == 3


def test_accepted_tentative_node_enters_the_graph(build, server, use_detector):
    class LowLampScoreDetector(room.ColorDetector):
        def detect(self, image_rgb, queries=()):
            detections = super().detect(image_rgb)
            return Detections(
                detections.boxes_xyxy,
                detections.scores - 0.7 * (detections.labels == "lamp"),
                detections.labels,
            )

    use_detector(LowLampScoreDetector())
    server.model = create_perceive_model(
        lambda results: [
            ("fuse", {"accept": get_ids_by_label(results[1], "lamp", "tentative")}),
            ("caption", {}),
        ]
    )
    assert any(edge.kind == "remote" for edge in build().edges)


@pytest.mark.parametrize(
    ("without", "context"), [([], ("cabinet", "lamp")), (["object-words"], ())]
)
def test_prompts_reach_an_open_vocabulary_detector(build, use_detector, without, context):
    detector = use_detector(room.ColorDetector(), is_open_vocabulary=True)
    build(preset="full", words="safe", without=without)
    objects, parts = detector.calls[0][1]
    assert objects.words == ("cabinet", "lamp", "safe")
    assert (parts.words, parts.context) == (("handle", "light switch"), context)


def test_sequential_and_confidence_ablations_take_effect(build, server, built):
    assert get_edge_keys(build(without="sequential")) == get_edge_keys(built)
    assert {get_state_name(request) for request in server.requests} == {None, "perceive", "edges"}
    edges = build(without="confidence").edges
    assert [edge.confidence for edge in edges if edge.kind == "remote"] == [1]


def test_invalid_calls_return_errors_and_change_nothing(build, server, built, tmp_path):
    def create_invalid_calls(results):
        distant_ids = (
            get_ids_by_label(results[1], "handle")[0],
            get_ids_by_label(results[1], "light switch")[0],
        )
        return [
            ("fuse", {"reject": ["n1", "n999"]}),
            ("fuse", {"merge": [distant_ids]}),
            ("fuse", {"rename": [{"node": "n1", "label": "x", "center": [0, 0, 0]}]}),
            ("view_crop", {"nodes": ["../../escape"], "question": "What?"}),
            ("fuse", "{not json"),
            ("shell", {"command": "ls"}),
        ]

    server.model = create_perceive_model(create_invalid_calls)
    scene = build()
    errors = [span.error for span in scene.trace() if span.error]
    expected_messages = [
        "no node 'n999'",
        "Cannot merge",
        "center",
        "no node '../../escape'",
        "No such tool",
        "not_valid_json",
    ]
    assert all(
        expected_message in error
        for expected_message, error in zip(expected_messages, errors, strict=True)
    )
    assert get_edge_keys(scene) == get_edge_keys(built) and [
        path.name for path in tmp_path.iterdir()
    ] == ["scene"]


def test_label_is_never_used_as_a_path_or_template(build, server, tmp_path):
    label = "../../$task {x}.jpg"
    server.model = create_perceive_model(
        lambda results: [("fuse", {"rename": [{"node": "n1", "label": label}]})]
    )
    scene = build()
    assert scene.nodes[0].label == label and scene.nodes[0].views[0].crop == "crops/n1-1.jpg"


def test_solver_drops_a_second_local_edge_of_one_element(build, server):
    def propose_every_contact(request):
        if get_state_name(request) == "local" and not get_tool_results(request):
            pairs = json.loads(get_message_text(request["messages"][1]))["pairs"]
            proposals = [
                {
                    "element": pair["element"],
                    "object": pair["object"],
                    "relation": "pull",
                    "score": 0.99 - 3 * pair["gap_m"],
                }
                for pair in pairs
                if pair["gap_m"] < 0.15
            ]
            return [("link", {"proposals": proposals})]
        return generate_scripted_reply(request)

    server.model = propose_every_contact
    scene = build()
    assert (
        len(get_parent_nodes(scene.graph)) == sum(edge.kind == "local" for edge in scene.edges) == 4
    )
    outcomes = next(span for span in scene.trace() if span.name == "link").output["outcomes"]
    assert any("in favour of" in outcome.get("adjustment", "") for outcome in outcomes)


@pytest.mark.parametrize(
    ("status", "expected_message"), [(401, "refused the key"), (404, "model named 'scripted'")]
)
def test_invalid_key_or_model_fails_before_detection(
    build, server, detector, tmp_path, monkeypatch, status, expected_message
):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    server.model = lambda _: ErrorResponse(status, f"Not with {API_KEY}")
    with pytest.raises(ProviderError, match=expected_message) as error_info:
        build()
    assert API_KEY not in str(error_info.value) and len(server.requests) == 1
    assert not detector.calls and not (tmp_path / "scene").exists()


def test_unreachable_server_fails_without_retries(build, retry_delays):
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        with pytest.raises(ProviderError, match="unreachable"):
            build(base_url=f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}/v1")
    assert not retry_delays


def test_unresponsive_server_times_out(build):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(ProviderError, match="--timeout"),
    ):
        build(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/v1", timeout=0.2)


def test_transient_errors_are_retried_with_retry_after_and_backoff(
    build, server, retry_delays, built
):
    errors = {
        2: ErrorResponse(429, headers={"Retry-After": "7"}),
        3: ErrorResponse(503),
        6: ErrorResponse(500),
    }
    server.model = lambda request: (
        errors.get(len(server.requests)) or generate_scripted_reply(request)
    )
    assert get_edge_keys(build()) == get_edge_keys(built) and retry_delays == [7, 2, 1]


def test_persistent_error_stops_after_four_attempts(build, server, retry_delays):
    server.model = lambda _: ErrorResponse(500)
    with pytest.raises(ProviderError, match="attempt 4"):
        build()
    assert len(server.requests) == 4


def test_build_succeeds_when_server_rejects_response_format(build, server, built):
    def reject_response_format(request):
        if "response_format" in request:
            return ErrorResponse(400, "response_format is not supported")
        reply = generate_scripted_reply(request)
        wrapped = f"<think>{{hm}}</think>Sure!\n```json\n{json.dumps(reply)}\n```"
        return wrapped if isinstance(reply, dict) else reply

    server.model = reject_response_format
    assert get_edge_keys(build()) == get_edge_keys(built)
    assert sum("response_format" in request for request in server.requests) == 1


def test_malformed_reply_is_repaired(build, server, built):
    def reply_invalid_first(request):
        reply = generate_scripted_reply(request)
        return {"wrong": 1} if isinstance(reply, dict) and len(request["messages"]) == 1 else reply

    server.model = reply_invalid_first
    assert get_edge_keys(build()) == get_edge_keys(built)


def test_reply_without_tool_calls_gets_a_reminder(build, server, built):
    def reply_without_calls_first(request):
        return (
            "Let me think."
            if get_state_name(request) and len(request["messages"]) == 2
            else generate_scripted_reply(request)
        )

    server.model = reply_without_calls_first
    assert get_edge_keys(build()) == get_edge_keys(built)


turn_counter = count()


@pytest.mark.parametrize(
    ("state", "reply", "expected_message"),
    [
        (None, lambda: "not JSON", "no usable reply in 3 tries"),
        ("perceive", lambda: "All done!", "never called a tool"),
        ("remote", lambda: "", "never called a tool"),
        ("perceive", lambda: [("fuse", {})], "same call 3 times"),
        (
            "perceive",
            lambda: [("fuse", {"reject": [f"x{next(turn_counter)}"]})],
            "did not finish in 12 turns",
        ),
        ("local", lambda: [("link", {})] if next(turn_counter) % 2 else "Done.", "work left"),
    ],
)
def test_policy_failure_writes_no_scene_and_is_not_cached(
    build, server, tmp_path, built, state, reply, expected_message
):
    server.model = lambda request: (
        reply() if get_state_name(request) == state else generate_scripted_reply(request)
    )
    with pytest.raises(PolicyError, match=expected_message):
        build()
    assert len(server.requests) < 20 and not (tmp_path / "scene" / "scene.json").exists()
    server.model = generate_scripted_reply  # A cached failure would be replayed.
    assert get_edge_keys(build()) == get_edge_keys(built)


def test_build_resumes_after_request_limit_without_repeating_requests(build, server, built):
    for _ in range(2):
        with pytest.raises(BudgetError, match="again"):
            build(max_requests=3)
    assert get_edge_keys(build(max_requests=3)) == get_edge_keys(built)
    bodies = [json.dumps(request) for request in server.requests if len(str(request)) > 300]
    assert len(bodies) == len(set(bodies))


def test_changing_the_provider_repeats_no_perception(build, server, detector):
    build()
    detector.calls.clear()
    server.requests.clear()
    build()
    assert len(server.requests) == 1
    build(llm="ollama:another")
    assert len(server.requests) > 5 and not detector.calls


def test_images_go_only_to_the_vision_model(build, server):
    build(vlm="openai:vision")
    assert {request["model"] for request in server.requests if count_images(request)} == {"vision"}
    assert {request["model"] for request in server.requests if "tools" in request} == {"scripted"}


def test_build_works_with_the_anthropic_protocol(build, server, built):
    def translate_request(request):
        messages = [{"role": "system", "content": request["system"]}] if "system" in request else []
        for message in request["messages"]:
            blocks = message["content"] if isinstance(message["content"], list) else []
            results = [
                {"role": "tool", "content": block["content"]}
                for block in blocks
                if block["type"] == "tool_result"
            ]
            messages += results or [message]
        return generate_scripted_reply({"messages": messages})

    server.model = translate_request
    assert get_edge_keys(build(llm="anthropic:scripted", base_url=server.origin)) == get_edge_keys(
        built
    )


def test_build_works_with_the_google_protocol(build, server, built):
    def translate_request(request):
        messages = []
        for turn in filter(None, [request.get("systemInstruction"), *request["contents"]]):
            results = [part for part in turn["parts"] if "functionResponse" in part]
            text_messages = [{"role": turn.get("role"), "content": turn["parts"]}]
            messages += [
                {"role": "tool", "content": json.dumps(part)} for part in results
            ] or text_messages
        return generate_scripted_reply({"messages": messages})

    server.model = translate_request
    assert get_edge_keys(build(llm="google:scripted", base_url=server.origin)) == get_edge_keys(
        built
    )


def test_api_key_is_sent_to_the_server_and_never_printed_or_stored(capture, tmp_path, server):
    server.model = lambda request: (
        f"Done, {API_KEY}."
        if generate_scripted_reply(request) == "Done."
        else generate_scripted_reply(request)
    )
    options = ["--llm", "openai:scripted", "--base-url", server.url]
    tracing = {
        "LANGSMITH_TRACING": "true",
        "LANGSMITH_ENDPOINT": server.origin,
        "LANGSMITH_API_KEY": "x",
    }
    result = run_cli(
        "build",
        capture,
        "-o",
        tmp_path,
        *options,
        env={"OPENAI_API_KEY": API_KEY} | tracing,
        module="tests.support.color_cli",
    )
    assert (
        "Expect about" in result.stderr
        and f"Used {len(server.requests) - 1} requests" in result.stderr
    )
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {API_KEY}"}
    assert API_KEY not in result.stdout + result.stderr
    assert not any(
        API_KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    )


def test_check_llm_reports_each_capability(server):
    calls = [("fuse", {"reject": ["n7"]})]
    server.model = lambda request: calls if "tools" in request else generate_scripted_reply(request)
    result = run_cli("check-llm", "--llm", "openai:scripted", "--base-url", server.url)
    assert result.returncode == 1
    assert result.stdout.startswith("calls tools: yes\nreturns a schema: yes\nsees a picture: no")


@pytest.mark.parametrize(
    "kill_point",
    [
        "build_phase_prompt perceive",
        "call_tool perceive caption",
        "call_tool local link",
        "call_tool remote view_crop",
        "finalize_and_write_scene",
    ],
)
def test_killed_build_resumes_to_the_same_graph(build, capture, tmp_path, server, kill_point):
    reference_scene = build()
    request_count = len(server.requests)
    server.requests.clear()
    files_before = read_scene_files(reference_scene.path)
    (reference_scene.path / "cache" / "results.sqlite").unlink()
    command = [
        "build",
        capture,
        "-o",
        reference_scene.path,
        "--llm",
        "openai:scripted",
        "--base-url",
        server.url,
    ]
    assert (
        run_cli(*command, env={"KILL_AT": kill_point}, module="tests.support.color_cli").returncode
        == -9
    )
    assert read_scene_files(reference_scene.path) == files_before
    resumed = build()
    assert resumed.graph == reference_scene.graph
    assert len(server.requests) == request_count + 1  # Only the ping is repeated.
    spans = resumed.trace()
    assert any(span.error == "interrupted" for span in spans)
    detections = [span for span in spans if span.name == "colours" and not span.cached]
    assert len(detections) == len({json.dumps(span.input) for span in detections})
    assert all((resumed.path / crop).exists() for span in spans for crop in span.crops)


def test_studio_graph_runs_from_json_input(capture, tmp_path, detector, built):
    from funscene.agent.studio import graph

    assert list(graph.nodes)[1:] == ["survey", "perceive", "local", "remote", "index"]
    for _ in range(2):
        graph.invoke({"capture": str(capture), "out": str(tmp_path / "scene")})
        assert funscene.load(tmp_path / "scene").graph == built.graph
