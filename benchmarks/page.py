"""Time the page's loading milestones on 2,000 nodes and 2 million points, from a cold server."""

import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.browser import BROWSER_FLAGS, find_browser
from benchmarks.server_process import serve_scene
from benchmarks.synthetic_scene import create_synthetic_scene

MILESTONE_TIMEOUT_MS = 120_000


def run_benchmark(_capture_path: Path, temporary_directory: Path) -> None:
    """Print the seconds from navigation to each milestone. The scene is synthetic."""
    with sync_playwright() as playwright:
        scene = create_synthetic_scene(
            temporary_directory / "dense", node_count=2000, point_count=2_000_000
        )
        browser = playwright.chromium.launch(executable_path=find_browser(), args=BROWSER_FLAGS)
        page = browser.new_page()
        with serve_scene(scene.path) as base_url:
            start_time = time.perf_counter()

            def wait_for_milestone(description: str, selector: str) -> None:
                page.wait_for_selector(selector, state="attached", timeout=MILESTONE_TIMEOUT_MS)
                print(f"{time.perf_counter() - start_time:5.2f} s  {description}")

            page.goto(base_url)
            wait_for_milestone(
                f"all {len(scene.nodes)} nodes are drawn and listed", "#stage[data-drawn]"
            )
            wait_for_milestone(
                "the subsampled point cloud is drawn", "#scan:not([data-chunks='0'])[data-chunks]"
            )
            page.locator("#list button").first.dispatch_event("click")
            wait_for_milestone("a click has opened a node's panel", "#panel h2")
            wait_for_milestone("all the points are drawn", "#scan[data-chunks='8']")
