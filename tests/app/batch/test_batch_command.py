"""`funscene batch` end to end, in local processes and on a loopback Ray cluster."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import funscene
from funscene.app.batch.job import BuildJob
from funscene.evaluation.evaluate import evaluate_scenes
from funscene.scene.settings import Settings
from tests.support import raycast_room
from tests.support.batch_worker import read_events
from tests.support.environment import REPOSITORY_ROOT
from tests.support.llm_server import generate_scripted_reply
from tests.support.processes import run_cli, run_cli_listing_imports
from tests.support.ray_cluster import start_loopback_cluster

NODE_API_KEY = "sk-of-the-nodes-0123456789"
DRIVER_API_KEY = "sk-of-the-driver-0123456789"
# Each valid capture omits a different box, so that their graphs differ.
OMITTED_BOXES = {
    "a": None,
    "b": "lamp",
    "c": "switch",
    "d": "door handle",
    "killed": "drawer 0 handle",
}
requires_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs Ray: pip install '.[batch]'")


@dataclass
class BatchRunner:
    """Runs a batch with the test hooks, on the cluster at `address` or else locally."""

    address: str | None

    def start_batch(self, *arguments, log_path, env=None):
        hook_environment = {"BATCH_LOG": str(log_path), "PYTHONPATH": str(REPOSITORY_ROOT)}
        if self.address:
            runtime_environment = {
                "worker_process_setup_hook": "tests.support.batch_worker.install_test_hooks",
                "env_vars": hook_environment,
            }
            job_config = json.dumps({"runtime_env": runtime_environment})
            hook_environment = {"RAY_JOB_CONFIG_JSON_ENV_VAR": job_config}
            command = ["funscene", "batch", "--address", self.address]
        else:
            command = ["tests.support.batch_worker", "batch", "--workers", "2"]
        return subprocess.Popen(
            [sys.executable, "-m", *command, *map(str, arguments)],
            cwd=REPOSITORY_ROOT,
            env=os.environ | hook_environment | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def list_socket_hosts(processes):
    connections = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # Ray starts and stops idle workers.
            connections += process.net_connections()
    return {
        address.ip
        for connection in connections
        for address in (connection.laddr, connection.raddr)
        if address
    }


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    directory = tmp_path_factory.mktemp("captures")
    with pytest.MonkeyPatch.context() as patch:
        short_path = partial(raycast_room.create_camera_path, 5)
        patch.setattr(raycast_room, "create_camera_path", short_path)
        for name, omitted_box in OMITTED_BOXES.items():
            boxes = {key: box for key, box in raycast_room.BOXES.items() if key != omitted_box}
            raycast_room.write_capture(directory / name, boxes)
    for path in shutil.copytree(directory / "a", directory / "broken").glob("*.depth.png"):
        path.write_bytes(b"")
    (directory / "0-fatal").symlink_to("a")
    return directory


@pytest.fixture(scope="module")
def cluster_address():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", NODE_API_KEY)
        patch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))
        patch.delenv("OMP_NUM_THREADS", raising=False)
        with start_loopback_cluster() as address:
            yield address


@pytest.fixture(scope="module", params=["local", pytest.param("ray", marks=requires_ray)])
def runner(request):
    is_cluster = request.param == "ray"
    return BatchRunner(request.getfixturevalue("cluster_address") if is_cluster else None)


@pytest.fixture(scope="module")
def batch(runner, captures, tmp_path_factory):
    """A finished batch of all the captures."""
    directory = tmp_path_factory.mktemp("batch")
    scenes, log_path = directory / "scenes", directory / "log"
    process = runner.start_batch(
        captures, "-o", scenes, "--json", log_path=log_path, env={"OMP_NUM_THREADS": "1"}
    )
    stdout, stderr = process.communicate()
    assert stdout and "Traceback" not in stderr, stderr
    rows = {row["name"]: row for row in json.loads(stdout)}
    return SimpleNamespace(
        returncode=process.returncode, rows=rows, scenes=scenes, log_path=log_path
    )


@pytest.fixture
def hanging_batch(runner, captures, tmp_path):
    """The process of a batch whose only worker hangs, and that worker's pid."""
    shutil.copytree(captures / "a", tmp_path / "captures" / "slow")
    log_path = tmp_path / "log"
    with runner.start_batch(
        tmp_path / "captures", "-o", tmp_path / "scenes", log_path=log_path
    ) as process:
        try:
            wait_until(lambda: read_events(log_path, "hang") or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            yield process, read_events(log_path, "hang")[0]["pid"]
        finally:
            process.kill()


def test_dead_workers_are_retried_and_failures_are_isolated(batch):
    outcomes = {name: (row["status"], row["attempts"]) for name, row in batch.rows.items()}
    assert outcomes == {
        **dict.fromkeys("abcd", ("built", 1)),
        "killed": ("built", 2),
        "broken": ("failed", 1),
        "0-fatal": ("failed", 3),
    }
    assert batch.returncode == 1
    assert "died 3 times" in batch.rows["0-fatal"]["cause"]
    assert "depth.png" in batch.rows["broken"]["cause"]


def test_ray_is_used_only_with_an_address_and_then_on_both_nodes(runner, batch):
    ray_nodes = {event["ray_node"] for event in read_events(batch.log_path, "detect")}
    if runner.address:
        assert len(ray_nodes) == 2
    else:
        assert ray_nodes == {None}


def test_each_worker_loads_its_models_once(batch):
    loads = read_events(batch.log_path, "load")
    assert len(loads) == len({load["pid"] for load in loads}) < len(OMITTED_BOXES)
    assert {load["threads"] for load in loads} == {"1"}


def test_graphs_equal_single_builds_and_no_detection_is_repeated(
    batch, captures, detector, tmp_path
):
    detection_counts = Counter(event["capture"] for event in read_events(batch.log_path, "detect"))
    graphs = set()
    for name in OMITTED_BOXES:
        detector.calls.clear()
        expected_scene = funscene.build(captures / name, tmp_path / name)
        expected_graph = (expected_scene.path / "scene.json").read_text()
        graphs.add(expected_graph)
        assert (batch.scenes / name / "scene.json").read_text() == expected_graph
        assert batch.rows[name]["edges"] == len(expected_scene.edges) > 0
        assert detection_counts[name] == len(detector.calls)
    assert len(graphs) == len(OMITTED_BOXES)


def test_eval_accepts_the_output_directory(batch, tmp_path):
    for name in OMITTED_BOXES:
        shutil.copy(batch.scenes / name / "scene.json", tmp_path / f"{name}.json")
    assert evaluate_scenes(batch.scenes, tmp_path)["scenes"] == len(OMITTED_BOXES)


def test_rerun_skips_finished_scenes_without_importing_ray_or_torch(batch, captures, tmp_path):
    for name in OMITTED_BOXES:
        (tmp_path / name).symlink_to(captures / name)
    result, modules = run_cli_listing_imports("batch", tmp_path, "-o", batch.scenes)
    assert result.returncode == 0 and "0 built, 5 skipped, 0 failed." in result.stdout
    assert result.stdout.split()[:6] == ["Name", "Status", "Nodes", "Edges", "Seconds", "Cause"]
    assert "typer" in modules and not modules & {"ray", "torch", "onnxruntime"}


def test_fingerprint_tracks_files_settings_and_rebuilds(batch, captures, detector, tmp_path):
    capture = shutil.copytree(captures / "a", tmp_path / "capture")
    scene = shutil.copytree(batch.scenes / "a", tmp_path / "scene")

    def is_skipped(**settings):
        job = BuildJob.from_capture(capture, scene, Settings(**settings))
        return job.find_cached_result() is not None

    funscene.load(scene).store.apply_edits([])  # Rewrites the graph, as a correction does.
    assert is_skipped() and is_skipped(timeout=5) and not is_skipped(depth_factor=2)
    (capture / "frame-000009.pose.txt").touch()
    assert not is_skipped()
    (capture / "frame-000009.pose.txt").unlink()
    assert is_skipped()
    funscene.build(captures / "b", scene)
    assert not is_skipped()


def test_workers_share_the_rate_limit_and_use_their_own_api_key(runner, captures, server, tmp_path):
    (directory := tmp_path / "captures").mkdir()
    for name in "ab":
        (directory / name).symlink_to(captures / name)
    request_times = []

    def record_request(request):
        request_times.append(time.monotonic())
        return generate_scripted_reply(request)

    server.model = record_request
    process = runner.start_batch(
        *(directory, "-o", tmp_path / "scenes", "--json", "--requests-per-minute", 200),
        *("--llm", "openai:scripted", "--base-url", server.url),
        log_path=tmp_path / "log",
        env={"OPENAI_API_KEY": DRIVER_API_KEY},
    )
    output = process.communicate()
    assert process.returncode == 0, output
    assert len({load["pid"] for load in read_events(tmp_path / "log", "load")}) == 2
    # A request reaches the server slightly after its slot, so the tolerance is one interval.
    interval_s = 60 / 200
    assert len(request_times) >= 10
    for index, first_time in enumerate(request_times):
        for offset, later_time in enumerate(request_times[index:]):
            assert later_time - first_time > (offset - 1) * interval_s

    expected_key = NODE_API_KEY if runner.address else DRIVER_API_KEY
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {expected_key}"}
    if runner.address:
        ray_files = [path for path in Path(os.environ["RAY_TMPDIR"]).rglob("*") if path.is_file()]
        assert ray_files and not any(b"sk-of-the-" in path.read_bytes() for path in ray_files)


def test_ctrl_c_stops_the_workers(runner, hanging_batch):
    process, worker_pid = hanging_batch
    driver = psutil.Process(process.pid)
    children = driver.children(recursive=True)
    if not runner.address:
        assert not list_socket_hosts([driver, *children])
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=30)
    assert process.returncode == 130 and "Stopped." in stderr and "Traceback" not in stderr
    pids = [worker_pid, *(child.pid for child in children)]
    wait_until(lambda: not any(map(is_running, pids)), timeout_s=30)


def test_workers_exit_when_the_driver_is_killed(hanging_batch):
    process, worker_pid = hanging_batch
    process.kill()
    wait_until(lambda: not is_running(worker_pid), timeout_s=60)


@requires_ray
def test_loopback_cluster_has_no_dashboard_and_no_external_socket(cluster_address):
    command_lines = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            command_lines[process] = " ".join(process.cmdline())
    assert not any("dashboard.py" in command_line for command_line in command_lines.values())
    ray_processes = [process for process, text in command_lines.items() if "/ray/" in text]
    hosts = list_socket_hosts(ray_processes)
    assert hosts and hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@requires_ray
def test_worker_without_the_shared_storage_is_reported(cluster_address, captures, tmp_path):
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs a path that resolves differently in each process")
    (tmp_path / "captures").symlink_to(captures)
    arguments = "batch", "/proc/self/cwd/captures", "-o", "scenes", "--address", cluster_address
    result = subprocess.run(
        [sys.executable, "-m", "funscene", *arguments, "--workers", "1"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "0 built, 0 skipped, 7 failed." in result.stdout
    assert "cannot access /proc/self/cwd/captures" in result.stdout


@requires_ray
def test_invalid_address_fails_immediately(captures, tmp_path):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        expected_errors = {
            f"127.0.0.1:{closed_socket.getsockname()[1]}": "Cannot connect",
            "127.0.0.1": "must be HOST:PORT",
        }
        for address, expected_error in expected_errors.items():
            result = run_cli("batch", captures, "-o", tmp_path / "scenes", "--address", address)
            assert result.returncode == 1 and expected_error in result.stderr
