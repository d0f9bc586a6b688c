"""When the vector index is reused, rebuilt or left unchanged."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import funscene
from tests.support.environment import REPOSITORY_ROOT

SEARCH_SCRIPT = """
import os, sys
import funscene
{setup}
try:
    print(*funscene.load(sys.argv[1]).store.snapshot.vector_index.search("lamp", top_k=1))
except funscene.FunsceneError as error:
    sys.exit(str(error))
"""
UNRELATED_VARIABLES = {
    "MIGRATIONS": "true",
    "ALLOW_RESET": "weekly",
    "MIGRATIONS_HASH_ALGORITHM": "sha256",
    "CHROMA_DB_IMPL": "duckdb+parquet",
    "CHROMA_SERVER_HEADERS": "not JSON",
}
# Patches the Chroma method `name` so that its first `failure_count` calls raise.
INJECT_CHROMA_FAILURE = """
from chromadb.api.models.Collection import Collection
original_method, failures = Collection.{name}, iter(range({failure_count}))
def raise_or_delegate(*args, **kwargs):
    if next(failures, None) is not None:
        raise RuntimeError("injected failure")
    return original_method(*args, **kwargs)
Collection.{name} = raise_or_delegate
"""
INJECT_EMBEDDER_FAILURE = """
from funscene.models.embedder import Embedder, ModelError
def raise_model_error(*_):
    raise ModelError("injected failure")
Embedder.__call__ = raise_model_error
"""


def list_indexes(scene):
    return sorted(path.name for path in scene.path.glob("index/[!.]*"))


def run_search(scene, working_directory, setup="", variables=None):
    """Search `scene` for "lamp" in a new process, after running the source code `setup`."""
    return subprocess.run(
        [sys.executable, "-c", SEARCH_SCRIPT.format(setup=setup), scene.path],
        cwd=working_directory,
        env=os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)} | (variables or {}),
        capture_output=True,
        text=True,
    )


def rename_node_in_graph_file(scene, node_id, label):
    graph = json.loads((scene.path / "scene.json").read_bytes())
    node = next(node for node in graph["nodes"] if node["id"] == node_id)
    node.update(label=label, description=None)
    (scene.path / "scene.json").write_text(json.dumps(graph))


def delete_lamp_row(database_path):
    with closing(sqlite3.connect(database_path, autocommit=True)) as connection:
        connection.execute("DELETE FROM embeddings WHERE embedding_id = 'lamp'")


@pytest.mark.parametrize("source", ["utf-8", "utf-16", "environment"])
def test_unrelated_settings_do_not_affect_index(study, tmp_path, source):
    if source != "environment":
        lines = [f"{name}={value}\n" for name, value in UNRELATED_VARIABLES.items()]
        (tmp_path / ".env").write_text("".join(lines), encoding=source)
    variables = UNRELATED_VARIABLES if source == "environment" else {}
    original_indexes = list_indexes(study)
    # Other threads would observe a change of directory, so the test makes one fail.
    result = run_search(study, tmp_path, "del os.chdir, os.fchdir", variables)
    assert (result.stdout, result.stderr) == ("lamp\n", "")
    assert list_indexes(study) == original_indexes


def test_index_is_written_despite_unrelated_dotenv(study, tmp_path):
    (tmp_path / ".env").write_text("MIGRATIONS=true\n")
    shutil.rmtree(study.path / "index")
    assert run_search(study, tmp_path).stdout == "lamp\n"
    assert len(list_indexes(study)) == 1


def test_application_settings_still_read_dotenv(study, tmp_path):
    (tmp_path / ".env").write_text("TENANT_ID=application\n")
    setup = (
        "from funscene.memory.chroma_client import import_chromadb\n"
        "print(import_chromadb().Settings().tenant_id)"
    )
    assert run_search(study, tmp_path, setup).stdout == "application\nlamp\n"


@pytest.mark.parametrize(
    "setup",
    [
        pytest.param(INJECT_EMBEDDER_FAILURE, id="embedder"),
        pytest.param(INJECT_CHROMA_FAILURE.format(name="query", failure_count=99), id="chroma"),
    ],
)
def test_persistent_failure_is_reported_and_keeps_index(study, tmp_path, setup):
    original_indexes = list_indexes(study)
    result = run_search(study, tmp_path, setup)
    assert result.returncode == 1
    assert "injected failure" in result.stderr and "Traceback" not in result.stderr
    assert list_indexes(study) == original_indexes
    assert run_search(study, tmp_path).stdout == "lamp\n"
    assert list_indexes(study) == original_indexes


def test_transient_failure_still_answers_and_keeps_index(study, tmp_path):
    original_indexes = list_indexes(study)
    setup = INJECT_CHROMA_FAILURE.format(name="count", failure_count=1)
    assert run_search(study, tmp_path, setup).stdout == "lamp\n"
    assert list_indexes(study) == original_indexes


def test_failed_rebuild_keeps_stale_index(study, tmp_path):
    original_indexes = list_indexes(study)
    rename_node_in_graph_file(study, "fan", "aquarium")
    result = run_search(study, tmp_path, INJECT_CHROMA_FAILURE.format(name="add", failure_count=1))
    assert "Cannot write a vector index" in result.stderr
    assert list_indexes(study) == original_indexes


def test_stale_index_is_replaced(study):
    [original_index] = list_indexes(study)
    assert study.ask("Where is the aquarium?").nodes == []
    rename_node_in_graph_file(study, "fan", "aquarium")
    scene = funscene.load(study.path)
    assert scene.ask("Where is the aquarium?").nodes == ["fan"]
    assert list(scene.store.snapshot.vector_index.search("fish tank", top_k=1)) == ["fan"]
    [new_index] = list_indexes(study)
    assert new_index != original_index


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda path: shutil.rmtree(path.parents[1]), id="missing directory"),
        pytest.param(lambda path: path.unlink(), id="missing database"),
        pytest.param(lambda path: path.write_bytes(b"junk" * 999), id="invalid database"),
        pytest.param(lambda path: os.truncate(path, 20_000), id="truncated database"),
        pytest.param(delete_lamp_row, id="missing row"),
    ],
)
def test_missing_or_damaged_index_is_rebuilt(study, shared_study, damage):
    [original_index] = list_indexes(study)
    damage(study.path / "index" / original_index / "chroma.sqlite3")
    expected = shared_study.store.snapshot.vector_index.search("lamp")
    assert study.store.snapshot.vector_index.search("lamp") == pytest.approx(expected, abs=1e-5)
    [new_index] = list_indexes(study)
    assert new_index != original_index
