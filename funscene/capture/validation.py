"""Capture validation: the checks and estimates that need no model."""

import os
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from funscene.capture.capture import Capture
from funscene.capture.frame_sampling import (
    FrameSample,
    load_frame_samples,
    sample_uniformly,
    select_distinct_frames,
)
from funscene.capture.gravity_alignment import (
    ManhattanFrame,
    compute_quarter_turns,
    estimate_manhattan_frame,
)
from funscene.capture.keyframes import select_keyframes
from funscene.capture.reprojection_check import check_geometry
from funscene.scene.errors import CaptureError
from funscene.scene.graph import round_vector
from funscene.scene.progress import Progress

MAX_SKIPPED_FRACTION = 0.5
# A capture over either limit is validated on VALIDATION_SAMPLE_SIZE frames.
MAX_VALIDATED_PIXELS = 300 * 640 * 480
MAX_VALIDATED_FRAMES = 1000
VALIDATION_SAMPLE_SIZE = 24


@dataclass(frozen=True)
class CaptureReport:
    """The result of `validate_capture`."""

    capture: Capture  # with its frames rotated upright
    frame_samples: list[FrameSample]  # also upright
    read_errors: list[str]  # one message per sampled frame that is unreadable
    manhattan_frame: ManhattanFrame
    problems: list[str]  # any of them would make a build wrong
    warnings: list[str]
    duration_s: float

    @cached_property
    def keyframes(self) -> list[FrameSample]:
        """The subset of `frame_samples` that `select_keyframes` returns."""
        return select_keyframes(self.frame_samples, self.manhattan_frame.up)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary that `funscene check --json` prints."""
        return {
            "layout": self.capture.layout,
            "frames": len(self.capture.frames) - len(self.read_errors),
            "skipped": len(self.capture.skipped) + len(self.read_errors),
            "size": self.frame_samples[0].source.lens.size_wh,
            "up": round_vector(self.manhattan_frame.up),
            "problems": self.problems,
            "warnings": self.warnings,
        }


def validate_capture(
    capture: Capture,
    progress: Progress,
    for_build: bool = True,
    revisits: bool = False,
    sample_cache: dict[str, FrameSample] | None = None,
) -> CaptureReport:
    """Check the geometry of `capture`, estimate its Manhattan frame and rotate its frames upright.

    A large capture is checked on a sample. If that passes and `for_build` is true, every distinct
    viewpoint is then loaded. `revisits` is passed to `PoseChangeFilter`, and `sample_cache` to
    `load_frame_samples`. Raises `CaptureError` if no frame is readable.
    """
    sample_cache = {} if sample_cache is None else sample_cache
    start_time = time.monotonic()
    width, height = capture.frames[0].size_wh
    distinct_frames = select_distinct_frames(capture.frames, revisits)
    is_large = (
        len(distinct_frames) * width * height > MAX_VALIDATED_PIXELS
        or len(distinct_frames) > MAX_VALIDATED_FRAMES
    )
    samples, read_errors = load_frame_samples(
        sample_uniformly(distinct_frames, VALIDATION_SAMPLE_SIZE) if is_large else distinct_frames,
        progress,
        sample_cache,
    )
    if not samples:
        raise CaptureError(
            f"No frame of {capture.place} can be read. The first error: {read_errors[0]}.\n"
            "Copy or export the scan again."
        )
    problems, warnings = check_geometry(capture, samples)
    manhattan_frame = estimate_manhattan_frame(samples, capture.up, capture.options.up)
    if for_build and is_large and not problems:
        samples, read_errors = load_frame_samples(distinct_frames, progress, sample_cache)
        manhattan_frame = estimate_manhattan_frame(samples, fixed_up=manhattan_frame.up)
    if errors := capture.skipped + read_errors:
        total_count = len(capture.frames) + len(capture.skipped)
        count_text = f"{len(errors)} of {total_count} frames"
        # Warnings are stored in the scene, so make the paths in them relative.
        first_error = errors[0].replace(f"{capture.place}{os.sep}", "")
        if len(errors) > MAX_SKIPPED_FRACTION * total_count or len(read_errors) > len(samples):
            problems.append(
                f"{count_text} are unusable. The first: {first_error}. Copy or export the scan "
                "again, or delete those frames."
            )
        else:
            warnings.append(f"Skipped {count_text}. The first: {first_error}.")

    frame_names = [source.name for source in capture.frames]
    turn_counts = compute_quarter_turns(capture.frames, manhattan_frame.up)
    turns_by_name = dict(zip(frame_names, turn_counts, strict=True))
    upright_frames = [
        replace(source, turns=turns_by_name[source.name]) if turns_by_name[source.name] else source
        for source in capture.frames
    ]
    return CaptureReport(
        replace(capture, frames=upright_frames),
        [sample.apply_quarter_turns(turns_by_name[sample.source.name]) for sample in samples],
        read_errors,
        manhattan_frame,
        problems,
        capture.warnings + warnings,
        time.monotonic() - start_time,
    )
