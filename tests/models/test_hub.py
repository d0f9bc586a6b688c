"""Model downloads from a loopback hub.

Each runs in a subprocess, because huggingface_hub reads its environment variables on import.
"""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from funscene.models import hub, presets
from funscene.models.embedder import EMBEDDER_FILES, EMBEDDER_NAME
from funscene.models.text_encoder import BERT, CLIP
from funscene.scene.errors import ModelError
from tests.support.environment import REPOSITORY_ROOT
from tests.support.hub_server import MockHubServer

USER_MODEL = "example/detector"
USER_MODEL_FILES = {
    "config.json": "{}",
    "model-1.safetensors": "first shard",
    "model-2.safetensors": "second shard",
    "tokenizer.json": "tokenizer",
    "vocab.txt": "vocabulary",
}
LOCATE_USER_MODEL = f"locate_model({USER_MODEL!r})"
SCRIPT = """
import sys
from funscene.models.hub import ModelError, locate_model, locate_model_files
try:
    print({expression})
except ModelError as error:
    sys.exit(str(error))
"""


@pytest.fixture
def hub_server():
    with closing(MockHubServer()) as server:
        yield server


@pytest.fixture
def run_download(hub_server, tmp_path):
    """A function that evaluates a call of `funscene.models.hub`, with an initially empty cache."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {
        "HF_ENDPOINT": hub_server.origin,
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        # Unless they are clamped, these overflow when a connection is opened.
        "HF_HUB_ETAG_TIMEOUT": "1500000000",
        "HF_HUB_DOWNLOAD_TIMEOUT": "1500000000",
    }

    def run_expression(expression):
        command = [sys.executable, "-c", SCRIPT.format(expression=expression)]
        return subprocess.run(
            command, env=environment, cwd=REPOSITORY_ROOT, capture_output=True, text=True
        )

    return run_expression


def read_snapshot(result):
    """Return {relative path: text} for the directory that the subprocess printed."""
    assert result.returncode == 0, result.stderr
    directory = Path(result.stdout.strip())
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def test_every_default_model_is_pinned_to_a_commit():
    names = {hub.DINOV2, hub.DETR, EMBEDDER_NAME, presets.SAM, presets.GROUNDING_DINO, CLIP, BERT}
    assert set(hub.PINNED_REVISIONS) == names
    assert all(re.fullmatch("[0-9a-f]{40}", commit) for commit in hub.PINNED_REVISIONS.values())


@pytest.mark.parametrize("file_names", [EMBEDDER_FILES, EMBEDDER_FILES[::-1]])
def test_default_model_is_downloaded_once_at_its_pinned_commit(
    hub_server, run_download, file_names
):
    pinned_files = dict.fromkeys(file_names, "pinned")
    pinned_commit = hub.PINNED_REVISIONS[EMBEDDER_NAME]
    hub_server.add_commit(EMBEDDER_NAME, pinned_commit, pinned_files | {"unused.json": ""})
    hub_server.add_commit(EMBEDDER_NAME, "b" * 40, dict.fromkeys(file_names, "newer"))
    expression = f"locate_model_files({EMBEDDER_NAME!r}, {file_names!r})"
    assert read_snapshot(run_download(expression)) == pinned_files

    hub_server.requests.clear()
    assert read_snapshot(run_download(expression)) == pinned_files
    assert hub_server.requests == []


def test_user_named_model_is_downloaded_once_without_pickles(hub_server, run_download):
    hub_server.add_commit(USER_MODEL, "a" * 40, USER_MODEL_FILES | {"pytorch_model.bin": "pickle"})
    assert read_snapshot(run_download(LOCATE_USER_MODEL)) == USER_MODEL_FILES

    hub_server.requests.clear()
    assert read_snapshot(run_download(LOCATE_USER_MODEL)) == USER_MODEL_FILES
    assert hub_server.requests == []


def test_interrupted_download_is_resumed(hub_server, run_download):
    hub_server.add_commit(USER_MODEL, "a" * 40, USER_MODEL_FILES)
    hub_server.forbidden_files = {"model-2.safetensors"}
    assert f"Could not download the model {USER_MODEL}" in run_download(LOCATE_USER_MODEL).stderr

    hub_server.forbidden_files = set()
    hub_server.requests.clear()
    assert read_snapshot(run_download(LOCATE_USER_MODEL)) == USER_MODEL_FILES
    assert not any(path.endswith("model-1.safetensors") for path in hub_server.requests)


def test_model_without_safetensors_is_rejected_before_any_download(hub_server, run_download):
    hub_server.add_commit(USER_MODEL, "a" * 40, {"config.json": "{}", "pytorch_model.bin": ""})
    result = run_download(LOCATE_USER_MODEL)
    assert result.returncode == 1 and "has no *.safetensors" in result.stderr
    assert not any("/resolve/" in path for path in hub_server.requests)


def test_unknown_model_raises_model_error(run_download):
    result = run_download(LOCATE_USER_MODEL)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"Could not download the model {USER_MODEL}" in result.stderr


def test_models_directory_error_gives_pinned_download_command(tmp_path):
    command = f"hf download {EMBEDDER_NAME} --revision {hub.PINNED_REVISIONS[EMBEDDER_NAME]}"
    with pytest.raises(ModelError, match=command):
        hub.locate_model_files(EMBEDDER_NAME, EMBEDDER_FILES, tmp_path)
