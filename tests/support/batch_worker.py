"""Gives the workers of a batch the color detector, and injects faults into them.

For local workers, run this module in place of `funscene`. On a cluster, `install_test_hooks` is
Ray's worker setup hook. A capture's name selects the fault: `killed` kills its worker once during
detection, `0-fatal` kills it on every attempt, and `slow` hangs. Workers append their events, as
JSON lines, to the file that BATCH_LOG names.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

import funscene
from funscene.models import presets
from funscene.models.detector import LazyModel

current_build = {}


def read_events(log_path, event_type):
    """Return the events of `event_type` in `log_path`: load, detect, die or hang."""
    lines = log_path.read_text().splitlines() if log_path.exists() else []
    return [event for event in map(json.loads, lines) if event["type"] == event_type]


def log_event(event_type):
    ray = sys.modules.get("ray")
    event = {
        "type": event_type,
        "capture": current_build["capture"],
        "pid": os.getpid(),
        "ray_node": ray.get_runtime_context().get_node_id() if ray else None,
        "threads": os.environ["OMP_NUM_THREADS"],
    }
    with open(os.environ["BATCH_LOG"], "a") as file:
        print(json.dumps(event), file=file)


class LoggingDetector:
    def __init__(self):
        from tests.support.raycast_room import ColorDetector

        self._detector = ColorDetector()
        print("A library's message on standard output must not corrupt the results.", flush=True)
        log_event("load")

    def detect(self, image_rgb, queries=()):
        current_build["call_count"] += 1
        is_fault_due = current_build["capture"] == "killed" and current_build["call_count"] == 3
        if is_fault_due and not read_events(Path(os.environ["BATCH_LOG"]), "die"):
            log_event("die")
            os.kill(os.getpid(), signal.SIGKILL)
        log_event("detect")
        return self._detector.detect(image_rgb, queries)


def build_with_faults(capture, output_directory, **settings):
    if capture.name == "0-fatal":
        os.kill(os.getpid(), signal.SIGKILL)
    current_build.update(capture=capture.name, call_count=0)
    if capture.name == "slow":
        log_event("hang")
        time.sleep(120)
    from funscene import api

    return api.build(capture, output_directory, **settings)


def install_test_hooks():
    # Use the real loader, which is what keeps a model loaded between builds.
    sys.modules["funscene.models.logging_detector"] = sys.modules[__name__]
    load_detector = presets._create_loader("logging_detector", "LoggingDetector")
    presets._create_local_detectors = lambda _: [
        LazyModel("colors", "ColorDetector", load_detector)
    ]
    funscene.build = build_with_faults


if __name__ == "__mp_main__":  # The name of the main module in a spawned process.
    install_test_hooks()
elif __name__ == "__main__":
    from funscene.app.cli.main import main

    main()
