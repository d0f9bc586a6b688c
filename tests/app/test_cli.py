import json

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from funscene.app.cli.main import app
from funscene.scene.errors import RequestError
from funscene.scene.settings import Settings, resolve_settings
from tests.support.processes import run_cli, run_cli_listing_imports


def list_imported_modules(*arguments):
    result, modules = run_cli_listing_imports(*arguments)
    assert result.returncode == 0 and "typer" in modules
    return modules


def test_help_imports_no_large_library():
    assert not {"torch", "numpy", "chromadb", "langgraph"} & list_imported_modules("--help")


@pytest.mark.parametrize("command", get_command(app).commands)
def test_every_command_prints_help(command):
    result = CliRunner().invoke(app, [command, "--help"])
    assert result.exit_code == 0 and "Usage:" in result.output


@pytest.mark.parametrize("command", ["build", "batch"])
def test_every_setting_has_an_option(command):
    option_names = {parameter.name for parameter in get_command(app).commands[command].params}
    assert Settings.model_fields.keys() <= option_names


def test_version_option_prints_the_version():
    assert run_cli("--version").stdout.startswith("funscene 0.")


def test_ask_and_check_do_not_import_torch(built, capture):
    assert not {"torch", "chromadb"} & list_imported_modules("ask", built.path, "open the drawer")
    assert not {"torch", "onnxruntime"} & list_imported_modules("check", capture)


def test_json_option_prints_only_json_to_stdout(built, capture, tmp_path):
    answer = json.loads(run_cli("ask", built.path, "open the drawer", "--json").stdout)
    assert answer["nodes"] == built.ask("open the drawer").nodes
    report = json.loads(run_cli("check", capture, "--json").stdout)
    assert (report["layout"], report["frames"], report["problems"]) == ("7-scenes", 12, [])
    failure = run_cli("check", tmp_path, "--json")
    assert failure.returncode == 1 and "no layout" in json.loads(failure.stdout)["problems"][0]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["build", "{tmp}/absent", "-o", "{tmp}/out"], "does not exist"),
        (["build", "{tmp}", "-o", "{tmp}/out"], "no layout"),
        (["build", "{capture}", "-o", "{tmp}/out", "--models", "{tmp}"], "hf download"),
        (["build", "{capture}", "-o", "{tmp}/out", "--preset", "paper"], "needs a language model"),
        (["build", "{capture}", "-o", "{tmp}/out", "--llm", "gpt"], "PROVIDER:MODEL"),
        (["build", "{capture}", "-o", "{tmp}/out", "--llm", "openai:gpt"], "OPENAI_API_KEY"),
        (["import", "{capture}/camera-intrinsics.txt", "-o", "{tmp}/out"], "not valid JSON"),
        (["ask", "{tmp}", "anything"], "no scene.json"),
    ],
)
def test_invalid_input_prints_a_short_error(capture, tmp_path, arguments, expected_error):
    result = run_cli(*(argument.format(tmp=tmp_path, capture=capture) for argument in arguments))
    assert result.returncode == 1 and expected_error in result.stderr and not result.stdout
    assert len(result.stderr.splitlines()) <= 5 and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("preset", "model"), [("local", "dinov2-small"), ("full", "grounding-dino-tiny")]
)
def test_failed_model_download_stops_the_build(capture, tmp_path, server, preset, model):
    environment = {
        "HF_ENDPOINT": server.origin,
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "FUNSCENE_MODELS": "",
    }
    result = run_cli("build", capture, "-o", tmp_path / "out", "--preset", preset, env=environment)
    assert (
        result.returncode == 1 and "Could not download" in result.stderr and model in result.stderr
    )
    assert "Traceback" not in result.stderr and not (tmp_path / "out").exists()


def test_default_build_makes_no_network_request(capture, tmp_path, server):
    endpoint_variables = (
        "OPENAI_BASE_URL", "LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT", "HF_ENDPOINT",
        "CHROMA_OTEL_COLLECTION_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT",
    )  # fmt: skip
    environment = dict.fromkeys(endpoint_variables, server.origin) | {
        "OPENAI_API_KEY": "sk-0123456789",
        "LANGSMITH_API_KEY": "ls-0123456789",
        "LANGSMITH_TRACING": "true",
        "LANGCHAIN_TRACING_V2": "true",
        "LANGCHAIN_TRACING": "true",
        "CHROMA_OTEL_GRANULARITY": "all",
    }
    result = run_cli(
        "build", capture, "-o", tmp_path / "s", env=environment, module="tests.support.color_cli"
    )
    assert result.returncode == 0, result.stderr
    assert run_cli("ask", tmp_path / "s", "open the drawer", env=environment).returncode == 0
    assert server.requests == []


def test_escape_codes_in_labels_are_not_printed(graph_file, tmp_path):
    graph = graph_file([("object", "\x1b[2J[red]lamp", [0, 0, 0], [1, 1, 1])])
    output = run_cli("import", graph, "-o", tmp_path / "scene").stdout
    assert "[red]lamp" in output and "\x1b" not in output


def test_settings_precedence_is_arguments_then_environment_then_file(tmp_path, monkeypatch):
    config_path = tmp_path / "funscene.toml"
    config_path.write_bytes(
        b'\xef\xbb\xbfllm = "ollama:a"\r\nbase-url = "http://localhost:1"\r\ntimeout = 5\r\n'
    )
    monkeypatch.chdir(tmp_path)
    assert resolve_settings().llm is None
    monkeypatch.setenv("FUNSCENE_LLM", "ollama:b")
    settings = resolve_settings(config_path, timeout=9)
    assert (settings.llm, settings.timeout) == ("ollama:b", 9)
    assert settings.base_url == "http://localhost:1"
    assert resolve_settings(config_path, llm="anthropic:c").base_url is None
    with pytest.raises(RequestError, match="color"):
        resolve_settings(color="red")


def test_trace_is_sent_to_an_opentelemetry_collector(built, server):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    assert run_cli("trace", built.path, "--otlp", f"{server.url}/traces").returncode == 0
    [body] = server.requests
    spans = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
    spans_by_name = {span.name: span for span in spans}
    assert len(spans) == len(built.trace()) + 1
    assert spans_by_name["tool detect"].parent_span_id == spans_by_name["state perceive"].span_id
