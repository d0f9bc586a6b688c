"""State that successive builds of one growing recording share."""

from dataclasses import dataclass, field

from funscene.capture.frame_sampling import FrameSample


@dataclass
class IncrementalState:
    """What earlier builds computed, by frame name. The frames' files must not have changed.

    Each build updates it.
    """

    frame_samples: dict[str, FrameSample] = field(default_factory=dict)
    # These remain keyframes, so that their cached detections are reused.
    keyframe_names: list[str] = field(default_factory=list)
