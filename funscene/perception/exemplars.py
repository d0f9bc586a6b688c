"""Builds a few-shot detector, and categories with measured sizes, from annotated examples."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from funscene.capture.capture import Capture, FrameSource
from funscene.capture.validation import CaptureReport
from funscene.memory.cache import compute_content_key
from funscene.models.detector import Detector, FeatureExtractor, LazyModel
from funscene.ontology.categories import (
    ANY_CATEGORY,
    Category,
    Role,
    get_category,
    match_category_names,
)
from funscene.perception.backprojection import backproject_detection
from funscene.scene.edits import Edit, get_active_edits
from funscene.scene.errors import RequestError

EXAMPLE_PATTERN = re.compile(
    r"\s*(?P<label>[^:]{1,60}?)\s*:\s*(?P<frame>[^:]+?)\s*:(?P<box>[\d\s.,]+)"
)
MIN_BOX_SIDE_PX = 3
MAX_ELEMENT_SIZE_M = 0.25  # A larger instance with a label outside the ontology is an object.
MIN_STANDALONE_CONFIDENCE = 0.75  # A one-shot detector is less reliable than the trained one.
SIZE_FACTOR_RANGE = (0.4, 2.2)  # Accepted sizes, as multiples of the example's size.
MAX_CAMERA_OFFSET_M = 0.01  # Between an annotation's camera and the capture's frame of that name.


def build_exemplar_detector(
    examples: Sequence[str], report: CaptureReport, feature_extractor: LazyModel[FeatureExtractor]
) -> tuple[LazyModel[Detector], dict[str, Category]]:
    """Return a detector for `examples`, and the category of each of their labels.

    Each example has the syntax of `--example`: `"knob:frame-000030:210,140,240,170"`, in pixels of
    a frame of `report.capture`. Raises `RequestError` for an invalid example.
    """
    exemplars = []
    categories = {}
    for example in examples:
        label, source, box_xyxy = _parse_example(example, report.capture)
        frame = source.load_frame()
        height, width = frame.depth_m.shape
        if (box_xyxy[2:] > (width, height)).any():
            raise RequestError(
                f"The box of --example {example!r} leaves its {width}x{height} image."
            )
        unconstrained_category = Category(name=label, role="object", family=label, size_m=(0, 100))
        observation = backproject_detection(
            frame, box_xyxy, unconstrained_category, {label: 1}, report.manhattan_frame.axes
        )
        if observation is None:
            raise RequestError(
                f"There is no depth in the box of --example {example!r}. Use another frame."
            )
        size_m = float(observation.box.size[:2].max())
        categories[label] = get_category(label, infer_role_from_size(label, size_m)).model_copy(
            update={
                "size_m": (size_m * SIZE_FACTOR_RANGE[0], size_m * SIZE_FACTOR_RANGE[1]),
                "min_standalone_confidence": MIN_STANDALONE_CONFIDENCE,
            }
        )
        exemplars.append((label, frame.rgb, box_xyxy))

    def load_detector() -> Detector:
        from funscene.models.exemplar_detector import Exemplar, ExemplarDetector

        return ExemplarDetector(
            [Exemplar(*fields) for fields in exemplars], feature_extractor.model
        )

    identity = compute_content_key(
        "examples",
        feature_extractor.identity,
        *(field for fields in exemplars for field in fields),
    )
    return LazyModel("examples", identity, load_detector), categories


def collect_annotated_examples(edit_log: list[Edit], capture: Capture) -> list[str]:
    """Return the active annotations of `edit_log` in frames of `capture`, as `--example` values."""
    camera_positions = {source.name: source.camera.position for source in capture.frames}
    return [
        f"{edit.mark.node.label}:{view.frame}:{','.join(f'{x:.0f}' for x in view.box_xyxy)}"
        for edit in get_active_edits(edit_log)
        if edit.mark
        for view in edit.mark.node.views or []
        if view.frame in camera_positions
        and math.dist(camera_positions[view.frame], edit.mark.camera) < MAX_CAMERA_OFFSET_M
    ]


def infer_role_from_size(label: str, size_m: float) -> Role:
    """Return the ontology's role for `label`, or else the role that `size_m` (metres) suggests."""
    roles: list[Role] = ["element", "object"]
    for role in roles:
        if match_category_names(label, role) != (ANY_CATEGORY,):
            return role
    return "element" if size_m < MAX_ELEMENT_SIZE_M else "object"


def _parse_example(example: str, capture: Capture) -> tuple[str, FrameSource, np.ndarray]:
    """Return the lowercase label, the frame and the (4,) xyxy box of an `--example` value."""
    syntax_error = RequestError(
        f'--example {example!r} must look like "knob:frame-000030:LEFT,TOP,RIGHT,BOTTOM", '
        "in pixels."
    )
    match = EXAMPLE_PATTERN.fullmatch(example)
    if match is None:
        raise syntax_error
    try:
        box_xyxy = np.array(match["box"].replace(",", " ").split(), float).reshape(4)
    except ValueError:
        raise syntax_error from None
    if (box_xyxy[2:] - box_xyxy[:2] < MIN_BOX_SIDE_PX).any():
        raise syntax_error
    # A file's name or path also identifies its frame.
    path = Path(match["frame"])
    frame_name = path.with_name(path.name.partition(".")[0] or "_").as_posix()
    sources = [
        source
        for source in capture.frames
        if f"/{frame_name}".endswith(f"/{source.name}") or source.name.endswith(f"/{frame_name}")
    ]
    if len(sources) != 1:
        raise RequestError(
            f"{len(sources)} frames are named {match['frame']!r}. "
            f"Name one, such as {capture.frames[0].name}."
        )
    return match["label"].lower(), sources[0], box_xyxy
