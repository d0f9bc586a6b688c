"""Observers, which report the state changes that a switch caused, from a camera or the user."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

import numpy as np

from funscene.ontology.categories import get_category
from funscene.robot.executor import CameraProvider
from funscene.scene.graph import Node

StateChange = Literal["on", "off", "same"]
MIN_BRIGHTNESS_CHANGE = 0.06  # As a fraction of full scale.
# As a fraction of the largest change. A lamp also illuminates its neighbors, but less.
MIN_RELATIVE_CHANGE = 0.6
# The fraction of a lamp's bounding box that emits light. Most of a floor lamp's box is its pole.
EMITTING_FRACTION = 0.1


class Observer(Protocol):
    """Detects which nodes change state when an element is operated."""

    def before(self, nodes: Sequence[Node], /) -> None:
        """Record the state of `nodes` before the element is operated."""
        ...

    def after(self, nodes: Sequence[Node], /) -> dict[str, StateChange]:
        """Return the change of each of `nodes` by id, omitting those that could not be observed."""
        ...


class CameraObserver:
    """An `Observer` that uses frame differencing within each lamp's projected bounding box."""

    def __init__(self, camera_provider: CameraProvider) -> None:
        self._camera_provider = camera_provider
        self._baselines: dict[str, np.ndarray] = {}

    def before(self, nodes: Sequence[Node]) -> None:
        """Capture a baseline image of each lamp among `nodes`."""
        lamps = [node for node in nodes if get_category(node.label, "object").family == "light"]
        self._baselines = {lamp.id: self._capture_brightness(lamp) for lamp in lamps}

    def after(self, nodes: Sequence[Node]) -> dict[str, StateChange]:
        """Classify the brightness change of each of `nodes` that has a baseline."""
        deltas = {}
        for lamp in (node for node in nodes if node.id in self._baselines):
            baseline, current = self._baselines[lamp.id], self._capture_brightness(lamp)
            if current.size and current.shape == baseline.shape:
                quantiles = [EMITTING_FRACTION, 1 - EMITTING_FRACTION]
                low, high = np.quantile(current - baseline, quantiles)
                deltas[lamp.id] = float(max(low, high, key=abs))
        max_delta = max(map(abs, deltas.values()), default=0)
        threshold = max(MIN_BRIGHTNESS_CHANGE, MIN_RELATIVE_CHANGE * max_delta)
        return {lamp_id: _classify_change(delta, threshold) for lamp_id, delta in deltas.items()}

    def _capture_brightness(self, lamp: Node) -> np.ndarray:
        """Return the grayscale crop of `lamp` in [0, 1], which is empty if it is out of view."""
        camera, rgb = self._camera_provider.look(lamp.center)
        pixels, depths = camera.project_points(lamp.to_box().compute_corners())
        (x0, y0), (x1, y1) = np.array([pixels.min(0), pixels.max(0)]).clip(0, 1e5).astype(int)
        return rgb[y0:y1, x0:x1].mean(-1) / 255 if (depths > 0).all() else np.zeros(0)


class HumanObserver:
    """An `Observer` whose `prompt_changes` takes the nodes and returns their changes by id."""

    def __init__(self, prompt_changes: Callable[[Sequence[Node]], dict[str, StateChange]]) -> None:
        self._prompt_changes = prompt_changes

    def before(self, nodes: Sequence[Node]) -> None:
        """Do nothing, because the user needs no baseline."""

    def after(self, nodes: Sequence[Node]) -> dict[str, StateChange]:
        """Prompt for the changes among `nodes`. Those that are not reported are "same"."""
        changes = self._prompt_changes(nodes)
        return {node.id: changes.get(node.id, "same") for node in nodes}


def _classify_change(brightness_delta: float, threshold: float) -> StateChange:
    if abs(brightness_delta) < threshold:
        return "same"
    return "on" if brightness_delta > 0 else "off"
