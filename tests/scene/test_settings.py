"""Resolution of settings from arguments, environment variables and a TOML file."""

import pytest

from funscene.scene.errors import RequestError
from funscene.scene.settings import (
    CaptureOptions,
    Settings,
    resolve_models_directory,
    resolve_settings,
)


@pytest.fixture
def config_path(tmp_path, monkeypatch):
    """A TOML file in the working directory, with a byte order mark and dashed keys."""
    monkeypatch.delenv("FUNSCENE_MODELS", raising=False)
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "funscene.toml"
    path.write_text(
        'llm = "ollama:a"\nbase-url = "http://localhost:1"\ntimeout = 5\nmax-requests = 6\n'
        'models = "weights"\n',
        encoding="utf-8-sig",
    )
    return path


def test_arguments_override_variables_which_override_file(config_path, monkeypatch):
    monkeypatch.setenv("FUNSCENE_TIMEOUT", "7")
    monkeypatch.setenv("FUNSCENE_MAX_REQUESTS", "8")
    settings = resolve_settings(config_path, timeout=9)
    assert (settings.llm, settings.max_requests, settings.timeout) == ("ollama:a", 8, 9)


def test_empty_arguments_and_variables_are_unset(config_path, monkeypatch):
    monkeypatch.setenv("FUNSCENE_LLM", "")
    monkeypatch.setenv("FUNSCENE_WITHOUT", "sequential")
    settings = resolve_settings(config_path, base_url="", timeout=None, without=[])
    assert (settings.llm, settings.base_url) == ("ollama:a", "http://localhost:1")
    assert (settings.timeout, settings.without) == (5, ["sequential"])


def test_variables_are_split_on_delimiters_and_not_parsed_as_json(monkeypatch):
    variables = {
        "FUNSCENE_PRESET": "full",
        "FUNSCENE_WORDS": "fan, safe:dial+handle",
        "FUNSCENE_EXAMPLES": "a:0:1,2,3,4;b:1:5,6,7,8",
        "FUNSCENE_INTRINSICS_SIZE": "640x480",
        "FUNSCENE_FLIP_AXES": "1",
        "FUNSCENE_WORLD_FRAME": "null",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = resolve_settings()
    assert settings.words == ["fan", "safe:dial+handle"]
    assert settings.examples == ["a:0:1,2,3,4", "b:1:5,6,7,8"]
    assert settings.capture_options == CaptureOptions(
        intrinsics_size=(640, 480), flip_axes=True, world_frame="null"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_unnamed_files_and_unrelated_variables_are_ignored(config_path, monkeypatch, encoding):
    config_path.with_name(".env").write_text("FUNSCENE_LLM=ollama:b\n", encoding=encoding)
    for name in ("LLM", "funscene_llm", "FUNSCENE_TOKEN"):
        monkeypatch.setenv(name, "ollama:c")
    assert resolve_settings() == Settings()


def test_inherit_false_and_constructors_read_no_variables(config_path, monkeypatch):
    monkeypatch.setenv("FUNSCENE_CONFIG", str(config_path))
    monkeypatch.setenv("FUNSCENE_FLIP_AXES", "1")
    assert resolve_settings().llm == "ollama:a" and resolve_settings().flip_axes
    assert resolve_settings(inherit=False) == Settings()
    assert not Settings().flip_axes and not CaptureOptions().flip_axes
    file_settings = resolve_settings(config_path, inherit=False)
    assert file_settings.llm == "ollama:a" and not file_settings.flip_axes


def test_base_url_is_dropped_when_provider_changes(config_path, monkeypatch):
    assert resolve_settings(config_path, llm="ollama:b").base_url == "http://localhost:1"
    assert resolve_settings(config_path, llm="openai:b").base_url is None
    monkeypatch.setenv("FUNSCENE_BASE_URL", "http://localhost:2")
    assert resolve_settings(config_path, llm="openai:b").base_url is None
    monkeypatch.setenv("FUNSCENE_LLM", "openai:c")
    assert resolve_settings(config_path, llm="openai:b").base_url == "http://localhost:2"


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        (None, "Cannot read .*No such file"),
        (b"llm = ", "not UTF-8 TOML"),
        ('llm = "ollama:a"'.encode("utf-16"), "not UTF-8 TOML"),
        (b"unknown-key = 1", "unknown_key"),
        (b"timeout = -1", "timeout: .*greater than 0"),
    ],
)
def test_invalid_file_raises_request_error(tmp_path, contents, expected_message):
    path = tmp_path / "settings.toml"
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(RequestError, match=expected_message):
        resolve_settings(path)


def test_models_directory_follows_settings_precedence(config_path, monkeypatch):
    assert resolve_models_directory() is None
    assert resolve_models_directory(config=config_path).name == "weights"
    monkeypatch.setenv("FUNSCENE_MODELS", "from_variable")
    assert resolve_models_directory(config=config_path).name == "from_variable"
    assert resolve_models_directory("from_argument", config_path).name == "from_argument"


def test_working_directory_as_config_is_rejected():
    with pytest.raises(RequestError, match="Cannot read"):
        resolve_settings(config=".")
