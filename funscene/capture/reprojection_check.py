"""Validates poses, depth and intrinsics by reprojecting depth between frames. Loads no model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, product

import numpy as np

from funscene.capture.capture import Capture, FrameSource
from funscene.capture.frame_sampling import FrameSample, load_subsampled_depth
from funscene.capture.lens import has_same_aspect_ratio
from funscene.capture.overrides import apply_pose_overrides
from funscene.scene.errors import FrameError
from funscene.scene.frame import Camera, DepthView
from funscene.scene.settings import CaptureOptions

MIN_PAIRS = 2
MAX_PAIRS = 30
PLAUSIBLE_DEPTH_RANGE_M = (0.25, 10.0)  # of a room's median depth
TYPICAL_DEPTH_M = 2.0
# (translation in metres, rotation in radians), of which a pair must exceed one. Pairs alternate
# between the two, since only a wide baseline reveals an error in the depth scale.
PAIR_BASELINES = ((0.2, np.radians(12)), (0.5, np.radians(30)))
# Agreement is the fraction of a pair's shared pixels whose reprojected and measured depths match.
MIN_AGREEMENT = 0.3
HIGH_AGREEMENT_THRESHOLD = 0.85  # from which no other convention is tested
TIE_TOLERANCE = 0.04  # within which the hypothesis that is listed first is preferred
MIN_SCORE_MARGIN = 0.15  # by which a hypothesis must outscore the format's convention
# For depth in other units than the format's, or poses in centimetres, feet or inches.
UNIT_FACTORS = (1000, 5, 10, 100, 4, 2, 6.5535, 3.2808, 39.37)  # the most common first
FOCAL_FACTORS = (0.5, 0.7, 1.4, 2)
COMMON_IMAGE_SIZES = [
    (256, 192), (320, 240), (424, 240), (640, 360), (640, 480), (848, 480), (960, 540),
    (960, 720), (1024, 768), (1280, 720), (1280, 960), (1296, 968), (1920, 1080), (1920, 1440),
]  # fmt: skip
MIN_PX_PER_M = 125  # a 4 cm knob then spans five pixels
MIN_SHARPNESS = 0.25  # real scans score 0.7 or more
INTRINSICS_ADVICE = "Pass the correct ones: --intrinsics FX,FY,CX,CY."

type ViewPair = tuple[DepthView, DepthView]


@dataclass(frozen=True)
class ConventionHypothesis:
    """A candidate correction for files that violate their format. The default corrects nothing."""

    invert_poses: bool = False
    flip_axes: bool = False
    depth_factor: float = 1
    focal_factor: float = 1

    def correct_view(self, view: DepthView, is_opengl: bool) -> DepthView:
        """Apply the correction to `view`. `is_opengl` is whether its stored pose is OpenGL's."""
        options = _create_pose_options(self.invert_poses, self.flip_axes)
        intrinsics = view.camera.intrinsics @ np.diag([self.focal_factor, self.focal_factor, 1])
        pose = apply_pose_overrides(view.camera.camera_to_world, is_opengl, options)
        return DepthView(Camera(intrinsics, pose), view.depth_m * self.depth_factor)


@cache
def _create_pose_options(invert_poses: bool, flip_axes: bool) -> CaptureOptions:
    return CaptureOptions(invert_poses=invert_poses, flip_axes=flip_axes)


def check_geometry(
    capture: Capture, frame_samples: Sequence[FrameSample]
) -> tuple[list[str], list[str]]:
    """Return the problems of `capture`, which would make a build wrong, and its warnings.

    `frame_samples` is a non-empty sample of its frames. At most one problem is reported.
    """
    if problem := _check_principal_point(frame_samples[0].source):
        return [problem], []
    views = [sample.view for sample in frame_samples]
    median_depth_m = float(np.median([np.median(view.depth_m[view.depth_m > 0]) for view in views]))
    pairs = _load_view_pairs(capture.frames)
    is_opengl = capture.is_opengl != capture.options.flip_axes

    @cache
    def compute_agreements(hypothesis: ConventionHypothesis) -> np.ndarray:
        corrected_pairs = (
            [hypothesis.correct_view(view, is_opengl) for view in pair] for pair in pairs
        )
        return np.array([_compute_depth_agreement(*pair) for pair in corrected_pairs])

    def score_hypothesis(hypothesis: ConventionHypothesis) -> float:
        # A wrong convention may leave a pair without overlap, so NaN counts as disagreement.
        return float(np.nan_to_num(compute_agreements(hypothesis)).mean())

    if len(pairs) >= MIN_PAIRS and (correction := _find_correction(score_hypothesis)):
        return [_describe_correction(correction, capture, median_depth_m)], []
    if not PLAUSIBLE_DEPTH_RANGE_M[0] < median_depth_m < PLAUSIBLE_DEPTH_RANGE_M[1]:
        factor = 10.0 ** round(np.log10(TYPICAL_DEPTH_M / median_depth_m))
        factor *= capture.options.depth_factor or 1
        return [
            f"The median depth is {median_depth_m:.3g} m, which is implausible for a room, so it "
            f"is off by a factor. Try --depth-factor {factor:g}, and --pose-factor {factor:g} "
            "if the poses are in that unit too."
        ], []
    if not pairs and _has_frozen_pose(views):
        return ["The images change but the poses do not. Scan again with tracking on."], []
    warnings = _check_image_quality(frame_samples, median_depth_m)
    agreements = compute_agreements(ConventionHypothesis())
    if np.isfinite(agreements).sum() < MIN_PAIRS:
        if len(pairs) > 10:
            return [
                "Neighbouring frames do not overlap. Check that the poses belong to these images."
            ], []
        return [], ["There is too little motion or overlap to test the poses.", *warnings]
    if (mean_agreement := np.nanmean(agreements)) < MIN_AGREEMENT:
        return [
            f"Only {mean_agreement:.0%} of the depth agrees between neighbouring frames. Check "
            "that the poses, depth and intrinsics belong to the same recording."
        ], []
    return [], warnings


def _find_correction(
    score_hypothesis: Callable[[ConventionHypothesis], float],
) -> ConventionHypothesis | None:
    """Return the hypothesis that scores clearly higher than the format's convention, if any."""
    baseline_score = score_hypothesis(ConventionHypothesis())
    if baseline_score >= HIGH_AGREEMENT_THRESHOLD:
        return None
    pose_hypotheses = [ConventionHypothesis(*flags) for flags in product((False, True), repeat=2)]
    depth_factors = [factor for unit in UNIT_FACTORS for factor in (unit, 1 / unit)]
    hypotheses = [
        *pose_hypotheses,
        *(ConventionHypothesis(depth_factor=factor) for factor in depth_factors),
        *(ConventionHypothesis(focal_factor=factor) for factor in FOCAL_FACTORS),
    ]
    min_score = max(map(score_hypothesis, hypotheses)) - TIE_TOLERANCE
    best = next(hypothesis for hypothesis in hypotheses if score_hypothesis(hypothesis) > min_score)
    if score_hypothesis(best) < 0.5:  # test a pose error combined with a depth scale error
        combined_hypotheses = (
            replace(hypothesis, depth_factor=factor)
            for hypothesis, factor in product(pose_hypotheses[1:], depth_factors)
        )
        best_combined = max(combined_hypotheses, key=score_hypothesis)
        if score_hypothesis(best_combined) > score_hypothesis(best) + MIN_SCORE_MARGIN:
            best = best_combined
    threshold = max(baseline_score + MIN_SCORE_MARGIN, 1.25 * baseline_score, 0.35)
    return best if score_hypothesis(best) > threshold else None


def _check_principal_point(source: FrameSource) -> str | None:
    """Return a problem message if the principal point is far from the image centre."""
    principal_point = np.array([source.lens.cx, source.lens.cy])
    width, height = source.size_wh

    def compute_relative_offset(size: tuple[int, int]) -> float:
        return np.abs(principal_point / size - 0.5).max()

    if compute_relative_offset((width, height)) < 0.12:
        return None
    candidates = [oriented for size in COMMON_IMAGE_SIZES for oriented in (size, size[::-1])]
    size = min(candidates, key=compute_relative_offset)
    if compute_relative_offset(size) > 0.03:
        implied_width = 2 * principal_point[0] + 1
        size = round(implied_width), round(implied_width * height / width)
    advice = INTRINSICS_ADVICE
    if min(size) > 0 and has_same_aspect_ratio(size, (width, height)):
        advice = f"Pass --intrinsics-size {size[0]}x{size[1]}."
    return (
        "The intrinsics look like those for another resolution: the principal point is "
        f"({source.lens.cx:.0f}, {source.lens.cy:.0f}) in a {width}x{height} image. {advice}"
    )


def _describe_correction(
    correction: ConventionHypothesis, capture: Capture, median_depth_m: float
) -> str:
    """Return the causes that `correction` implies, then the command-line options that apply it."""
    options = capture.options
    causes, advice = [], []
    if correction.invert_poses:
        causes.append("The poses look inverted (world-to-camera for camera-to-world).")
        advice.append("Drop --invert-poses." if options.invert_poses else "Pass --invert-poses.")
    if correction.flip_axes:
        is_opengl = capture.is_opengl != options.flip_axes
        axes = "OpenCV axes, not OpenGL's" if is_opengl else "OpenGL axes"
        causes.append(f"The poses look as if they had {axes}.")
        advice.append("Drop --flip-axes." if options.flip_axes else "Pass --flip-axes.")
    if (factor := correction.depth_factor) != 1:
        causes.append(
            f"Depth is off by a factor: it looks {1 / factor:.5g} times what the poses imply."
        )
        # Either the depth or the poses are in the wrong unit. Scale the depth only if its median
        # remains plausible for a room.
        current_log_error = abs(np.log(median_depth_m / TYPICAL_DEPTH_M))
        scaled_log_error = abs(np.log(median_depth_m * factor / TYPICAL_DEPTH_M))
        if scaled_log_error < current_log_error + 0.7:
            advice.append(f"Pass --depth-factor {factor * (options.depth_factor or 1):.5g}.")
        else:
            advice.append(
                "The poses seem not to be in metres: pass --pose-factor "
                f"{(options.pose_factor or 1) / factor:.5g}."
            )
    if correction.focal_factor != 1:
        focal_px = capture.frames[0].lens.fx
        causes.append(
            f"The focal length in the intrinsics, {focal_px:.0f}, looks "
            f"nearer {focal_px * correction.focal_factor:.0f}."
        )
        advice.append(INTRINSICS_ADVICE)
    return " ".join(causes + advice)


def _check_image_quality(frame_samples: Sequence[FrameSample], median_depth_m: float) -> list[str]:
    """Return warnings about resolution and blur."""
    warnings = []
    source = frame_samples[0].source
    px_per_m = source.lens.fx / median_depth_m
    if px_per_m < MIN_PX_PER_M or max(source.size_wh) < 300:
        warnings.append(
            f"The images are too coarse for small parts: a 4 cm knob spans {0.04 * px_per_m:.0f} "
            "pixels at the median depth. Scan from a shorter distance, or export larger images."
        )
    if np.quantile([sample.sharpness for sample in frame_samples], 0.75) < MIN_SHARPNESS:
        warnings.append(
            "The images are too blurred for small parts. Move more slowly, in more light."
        )
    return warnings


def _load_view_pairs(frames: Sequence[FrameSource]) -> list[ViewPair]:
    """Pair evenly spaced frames with the first later frame that exceeds a baseline.

    Such views are far enough apart to reveal an error, and near enough to overlap.
    """

    @cache
    def load_view(index: int) -> DepthView:
        return load_subsampled_depth(frames[index])

    poses = np.array([source.pose for source in frames])
    first_indices = np.unique(np.linspace(0, len(frames) - 1, MAX_PAIRS + 1)[:-1].astype(int))
    pairs = []
    for index, (baseline_m, baseline_rad) in zip(first_indices, cycle(PAIR_BASELINES)):
        later_poses = poses[index + 1 :]
        rotation_cosines = ((later_poses[:, :3, :3] * poses[index, :3, :3]).sum((1, 2)) - 1) / 2
        translations_m = np.linalg.norm(later_poses[:, :3, 3] - poses[index, :3, 3], axis=1)
        exceeds_baseline = (translations_m > baseline_m) | (rotation_cosines < np.cos(baseline_rad))
        if exceeds_baseline.any():
            second_index = index + 1 + exceeds_baseline.argmax()
            with suppress(FrameError):
                pairs.append((load_view(index).subsample_pixels(2), load_view(second_index)))
    return pairs


def _compute_depth_agreement(source: DepthView, target: DepthView) -> float:
    """Return the fraction of `source` points seen by `target` whose depth matches within 3%.

    The result is NaN if `target` has depth for at most 10% of the points.
    """
    y, x = np.nonzero(source.depth_m)
    points = source.camera.backproject_pixels(np.c_[x, y], source.depth_m[y, x])
    expected_m, measured_m = target.sample_depths(points)
    is_shared = measured_m > 0
    is_match = np.abs(expected_m - measured_m)[is_shared] < 0.03 * measured_m[is_shared]
    return is_match.mean() if is_shared.sum() > 0.1 * len(x) else np.nan


def _has_frozen_pose(views: Sequence[DepthView]) -> bool:
    """Return whether all `views` have the same pose although their depth maps differ."""
    first = views[0]
    first_pose = first.camera.camera_to_world
    if not all(np.allclose(view.camera.camera_to_world, first_pose) for view in views):
        return False
    depth_changes_m = [
        np.median(np.abs(view.depth_m - first.depth_m))
        for view in views
        if view.depth_m.shape == first.depth_m.shape
    ]
    return bool(max(depth_changes_m) > 0.1)
