"""Play a capture into a `LiveScan` at the speed at which it was filmed."""

import time
from pathlib import Path

import funscene
from funscene.capture.reader_registry import open_capture

SOURCE_FRAME_RATE_HZ = 30  # 7-Scenes numbers its frames at this rate.


def run_benchmark(capture_path: Path, temporary_directory: Path) -> None:
    """Print how far `add` falls behind the 7-Scenes capture, and the time that `finish` takes."""
    frames = [source.load_frame() for source in open_capture(capture_path).frames]
    frame_numbers = [int(frame.name.rpartition("-")[2]) for frame in frames]
    timestamps_s = [(number - frame_numbers[0]) / SOURCE_FRAME_RATE_HZ for number in frame_numbers]
    scan = funscene.LiveScan(temporary_directory / "recording", temporary_directory / "live")
    max_lag_s = 0.0
    previous_scene = None
    start_time = time.monotonic()
    for frame, timestamp_s in zip(frames, timestamps_s, strict=True):
        time.sleep(max(0, start_time + timestamp_s - time.monotonic()))
        scan.add(frame.rgb, frame.depth_m, frame.camera.camera_to_world, frame.camera.intrinsics)
        max_lag_s = max(max_lag_s, time.monotonic() - start_time - timestamp_s)
        if scan.scene is not previous_scene:
            previous_scene = scan.scene
            print(f"at {timestamp_s:4.1f} s of video: {len(scan.graph.nodes)} nodes")
    scene = scan.finish()
    delay_s = time.monotonic() - start_time - timestamps_s[-1]
    print(f"{timestamps_s[-1]:.1f} s of video; a frame was added at most {max_lag_s:.2f} s late")
    print(f"the finished graph, with {len(scene.nodes)} nodes, came {delay_s:.1f} s after the end")
