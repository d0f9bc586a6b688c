"""The build schedule: a preset and its ablations, resolved into explicit options."""

from dataclasses import dataclass
from typing import Literal, Self

from funscene.scene.settings import Settings

DEFAULT_MAX_REQUESTS = 200  # Applies unless `max_requests` is set or the preset is "paper".
MAX_TAGGED_FRAMES = 12
NODES_PER_CAPTION_REQUEST = 24  # Three contact sheets.

# The rank of one of a node's views (0 is the best), and the crop's size as a multiple of its box.
type CropSpec = tuple[int, float]


@dataclass(frozen=True)
class CaptionCrops:
    """The crops that the vision model is shown to caption one node, by node kind."""

    element: tuple[CropSpec, ...]
    object: tuple[CropSpec, ...]

    def get_specs(self, kind: Literal["element", "object"]) -> tuple[CropSpec, ...]:
        """Return the crops for a node of `kind`."""
        return self.element if kind == "element" else self.object


# Elements get larger scales because a small part is ambiguous without its surroundings.
DEFAULT_CAPTION_CROPS = CaptionCrops(
    element=((0, 2.0), (1, 3.5), (0, 7.0)), object=((0, 1.3), (1, 1.3), (2, 2.0))
)
PAPER_CAPTION_CROPS = CaptionCrops(
    element=tuple((rank, scale) for rank in range(3) for scale in (2.0, 3.5, 7.0)),
    object=tuple((rank, 1.2) for rank in range(9)),
)


@dataclass(frozen=True, kw_only=True)
class BuildSchedule:
    """Which models a build runs, on which frames, and how it batches its LLM requests.

    Other modules read these fields, and never `Settings.preset` or `Settings.without`.
    """

    uses_local_detectors: bool
    uses_zero_shot_detector: bool
    uses_segmenter: bool
    searches_every_frame: bool  # False searches only the keyframes.

    uses_paper_policy: bool  # True issues a fixed sequence of tool calls, even with an LLM.
    max_requests: int | None  # LLM requests per run; None is unlimited.
    allows_contact_sheets: bool  # False sends one image per request.
    max_tagged_frames: int | None  # None tags every searched frame.
    tags_per_request: int | None  # None classifies all tags in one request.
    nodes_per_caption_request: int
    caption_crops: CaptionCrops

    # The ablations of section 6.3 of the paper. Each is True unless named in `Settings.without`.
    uses_object_context: bool  # "object-words": part queries also name the parent objects.
    links_sequentially: bool  # "sequential": local edges are decided before remote edges.
    scores_remote_edges: bool  # "confidence": False picks each element's target at random.

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Resolve the preset, the model overrides and the ablations of `settings`."""
        is_local = settings.preset == "local"
        is_paper = settings.preset == "paper"
        return cls(
            uses_local_detectors=not is_paper or settings.detector == "local",
            uses_zero_shot_detector=not is_local and settings.detector != "local",
            uses_segmenter=settings.segmenter != "none" if settings.segmenter else not is_local,
            searches_every_frame=is_paper,
            uses_paper_policy=is_paper,
            max_requests=settings.max_requests or (None if is_paper else DEFAULT_MAX_REQUESTS),
            allows_contact_sheets=not is_paper,
            max_tagged_frames=None if is_paper else MAX_TAGGED_FRAMES,
            tags_per_request=1 if is_paper else None,
            nodes_per_caption_request=1 if is_paper else NODES_PER_CAPTION_REQUEST,
            caption_crops=PAPER_CAPTION_CROPS if is_paper else DEFAULT_CAPTION_CROPS,
            uses_object_context="object-words" not in settings.without,
            links_sequentially="sequential" not in settings.without,
            scores_remote_edges="confidence" not in settings.without,
        )
