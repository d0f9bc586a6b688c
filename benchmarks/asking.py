"""Time questions, plans and edits through the CLI, Python, HTTP and MCP, on two scene sizes."""

import asyncio
import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import httpx
import numpy as np
from mcp import Client, StdioServerParameters

import funscene
from benchmarks.building import get_or_build_scene
from benchmarks.measure import Measurement, measure_command, measure_python, print_measurement
from benchmarks.server_process import serve_scene
from benchmarks.synthetic_scene import create_synthetic_scene

QUESTIONS_PATH = Path(__file__).with_name("unseen") / "questions.jsonl"
QUESTIONS = [json.loads(line)["question"] for line in QUESTIONS_PATH.read_text().splitlines()]
WARMUP_REQUESTS = ["It is dark", "Open the top drawer near the sink"]
PLAN_REQUESTS = ["Open the cabinet", "Open the top drawer and close it"] * 5
COLD_COMMANDS = (
    ("ask", "How do I open the cabinet?"),
    ("ask", "I am thirsty"),
    ("ask", "Open the top drawer"),
    ("plan", "Open the cabinet"),
)
COLD_RUN_COUNT = 3  # the fastest run is reported
IMPORT_SCRIPT = (
    "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; "
    "import chromadb, langgraph.graph, onnxruntime"
)


def _print_latencies(title: str, latencies_s: Sequence[float]) -> None:
    median_ms, p95_ms, max_ms = 1000 * np.percentile(latencies_s, [50, 95, 100])
    print(f"{title:<34}{median_ms:7.0f} ms median, p95 {p95_ms:.0f}, max {max_ms:.0f}", flush=True)


def _measure_latencies(
    send_request: Callable[[str], object], requests: Sequence[str]
) -> list[float]:
    latencies_s = []
    for request in (*WARMUP_REQUESTS, *requests):
        start_time = time.perf_counter()
        send_request(request)
        latencies_s.append(time.perf_counter() - start_time)
    return latencies_s[len(WARMUP_REQUESTS) :]


def _measure_http_latencies(scene_directory: Path) -> list[float]:
    with (
        serve_scene(scene_directory) as base_url,
        httpx.Client(base_url=base_url, trust_env=False, timeout=60) as client,
    ):
        return _measure_latencies(
            lambda text: client.post("api/chat", json={"text": text}), QUESTIONS
        )


async def _measure_mcp_latencies(scene_directory: Path) -> list[float]:
    latencies_s = []
    arguments = ["-m", "funscene", "mcp", str(scene_directory)]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        for question in (*WARMUP_REQUESTS, *QUESTIONS):
            start_time = time.perf_counter()
            await client.call_tool("ask", {"question": question})
            latencies_s.append(time.perf_counter() - start_time)
    return latencies_s[len(WARMUP_REQUESTS) :]


def _measure_edit_latency(scene: funscene.Scene) -> float:
    """Return the seconds for a rename and the next answer. The rename is then undone."""
    start_time = time.perf_counter()
    for text in (f"rename {scene.nodes[0].id} to gadget", "yes", "Where is the gadget?"):
        scene.ask(text)
    latency_s = time.perf_counter() - start_time
    scene.undo()
    return latency_s


def _benchmark_scene(scene_directory: Path, import_seconds: float) -> None:
    scene = funscene.load(scene_directory)
    print(f"-- {len(scene.nodes)} nodes")
    baseline = Measurement(import_seconds)
    for command, text in COLD_COMMANDS:
        fastest = min(
            measure_command(command, scene_directory, text) for _ in range(COLD_RUN_COUNT)
        )
        print_measurement(f'{command} "{text}"', fastest, baseline, "the imports")
    _print_latencies("ask, warm, Python", _measure_latencies(scene.ask, QUESTIONS))
    _print_latencies("plan, warm, Python", _measure_latencies(scene.plan, PLAN_REQUESTS))
    _print_latencies("ask, warm, HTTP", _measure_http_latencies(scene_directory))
    _print_latencies("ask, warm, MCP", asyncio.run(_measure_mcp_latencies(scene_directory)))
    _print_latencies("a correction, and the next answer", [_measure_edit_latency(scene)])


def run_benchmark(capture_path: Path, temporary_directory: Path) -> None:
    """Print the latencies on the scene of `capture_path`, and on one with 10,000 nodes."""
    import_cost = min(measure_python("-c", IMPORT_SCRIPT) for _ in range(COLD_RUN_COUNT))
    print_measurement("import chromadb, langgraph, ort", import_cost)
    for scene_directory in (
        get_or_build_scene(capture_path, temporary_directory),
        create_synthetic_scene(temporary_directory / "large", node_count=10_000).path,
    ):
        _benchmark_scene(scene_directory, import_cost.seconds)
