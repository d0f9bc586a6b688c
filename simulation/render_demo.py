"""Render the shipped demo capture and its ground truth.

MUJOCO_GL=osmesa python -m simulation.render_demo
"""

import argparse
from pathlib import Path

import numpy as np

from funscene.sim.lamps import LAMPS
from funscene.sim.model import build_kitchen, reset_kitchen
from simulation.ground_truth import count_visible_frames, write_ground_truth
from simulation.handheld import Waypoint, sample_handheld_path
from simulation.kitchen_truth import compute_kitchen_ground_truth
from simulation.seven_scenes import write_capture

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
MAX_CAPTURE_BYTES = 5_500_000
MIN_VISIBLE_FRAMES = 5

CAMERA_WAYPOINTS = (
    # A sweep of the room from about 1.8 m, right to left: pendant, table lamp, kitchen, floor lamp.
    Waypoint(0, (1.55, -1.85, 1.5), (1.75, 0.2, 1.5)),
    Waypoint(4, (1.15, -1.75, 1.45), (1.25, 0.3, 1.25)),
    Waypoint(8, (0.65, -1.65, 1.4), (0.3, 0.2, 0.9)),
    Waypoint(11, (0.7, -1.5, 1.4), (-0.4, 0.0, 1.0)),
    Waypoint(15, (1.4, -1.25, 1.3), (-0.6, -0.95, 0.85)),
    # A closer pass: switches, microwave, wall cabinets and knobs, then down the lower panels.
    Waypoint(18, (0.55, -0.85, 1.4), (-0.78, -0.5, 1.17)),
    Waypoint(20, (0.1, -0.5, 1.35), (-0.78, -0.27, 1.15)),
    Waypoint(22, (0.0, -0.45, 1.35), (-0.75, -0.02, 1.12)),
    Waypoint(25, (-0.17, -0.55, 1.3), (-0.45, 0.3, 1.17)),
    Waypoint(28, (-0.2, -0.5, 1.45), (-0.22, 0.37, 1.32)),
    Waypoint(31, (0.15, -0.55, 1.42), (0.03, 0.37, 1.25)),
    Waypoint(35, (0.45, -0.75, 1.25), (0.38, 0.1, 0.8)),
    Waypoint(38, (0.3, -0.9, 1.0), (0.22, 0.07, 0.5)),
    Waypoint(41, (0.0, -0.85, 0.85), (0.08, 0.07, 0.42)),
)

SOURCE_NOTICE = """\
This capture is rendered, not scanned: `python -m simulation.render_demo` writes it with MuJoCo.

Credit
  The kitchen is the Franka Kitchen, as packaged in gymnasium-robotics 1.4.2. This folder holds
  pictures of it and none of its model files.
  - Kitchen model: Copyright 2020 Google LLC, Apache License 2.0
    (https://www.apache.org/licenses/LICENSE-2.0). The meshes and textures that it loads carry no
    notice of their own. From "Relay Policy Learning: Solving Long-Horizon Tasks via Imitation and
    Reinforcement Learning" by Abhishek Gupta, Vikash Kumar, Corey Lynch, Sergey Levine and Karol
    Hausman (https://github.com/google-research/relay-policy-learning), by way of D4RL.
  - gymnasium-robotics: Copyright (c) 2022 Farama Foundation, MIT License.

Changes
  - Scaled by 0.5625, which brings the counter from 1.6 m to 0.9 m.
  - Removed: the arm, the studio's lights, floor and part walls, and the light toggle on the hood.
  - Added: a floor, walls, a ceiling, two tables, three lamps and three wall switches.
  - The microwave is silver, with an opaque window and a keypad. The steel is lighter, the wall
    cabinets are darker than their doors, and the kettle stands on the right burner.
  - Depth and colour carry simulated sensor noise. The poses are exact.

Layout (7-Scenes)
  frame-NNNNNN.color.jpg  640x480
  frame-NNNNNN.depth.png  uint16 millimetres along the camera's z, registered to colour; 0 is none
  frame-NNNNNN.pose.txt   4x4 camera-to-world, metres, OpenCV camera axes, world +Z up
  camera-intrinsics.txt   3x3; integer pixel coordinates are pixel centres
"""


def main() -> None:
    """Render the capture, and exit with an error if it is too large or shows a part too rarely."""
    parser = argparse.ArgumentParser(description="Render the demo capture and its ground truth.")
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        default=REPOSITORY_ROOT / "funscene/app/demo_capture",
    )
    parser.add_argument(
        "--truth",
        dest="truth_path",
        type=Path,
        default=REPOSITORY_ROOT / "tests/support/demo_truth.json",
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    rng = np.random.default_rng(arguments.seed)
    model = build_kitchen().compile()
    data = reset_kitchen(model)
    pixel_counts = write_capture(
        arguments.output_directory, model, data, sample_handheld_path(CAMERA_WAYPOINTS, rng), rng
    )
    (arguments.output_directory / "SOURCE.txt").write_text(SOURCE_NOTICE)
    elements, objects = compute_kitchen_ground_truth(model, data, pixel_counts)
    write_ground_truth(arguments.truth_path, elements, objects)

    frame_counts = {element.name: element.frames_seen for element in elements}
    for lamp in LAMPS:
        frame_counts[lamp] = count_visible_frames(pixel_counts, [model.geom(f"{lamp}_shade").id])
    if rarely_visible := {
        name: count for name, count in frame_counts.items() if count < MIN_VISIBLE_FRAMES
    }:
        raise SystemExit(
            f"These parts are visible in fewer than {MIN_VISIBLE_FRAMES} frames: {rarely_visible}"
        )
    capture_bytes = sum(file.stat().st_size for file in arguments.output_directory.iterdir())
    if capture_bytes > MAX_CAPTURE_BYTES:
        raise SystemExit(
            f"The capture is {capture_bytes} bytes, and the maximum is {MAX_CAPTURE_BYTES}"
        )
    print(
        f"{len(pixel_counts)} frames, {capture_bytes / 1e6:.2f} MB, in {arguments.output_directory}"
    )


if __name__ == "__main__":
    main()
