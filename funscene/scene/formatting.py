"""Text formatting of nodes and positions, for answers and plans."""

from collections.abc import Sequence

from funscene.scene.graph import Node
from funscene.scene.plan import CAPTURE_FRAME
from funscene.scene.transform import Transform


def format_node_name(node: Node) -> str:
    """Return the label and id of `node`, as in "drawer (n3)"."""
    return f"{node.label} ({node.id})"


def format_position(point: Sequence[float], frame: Transform) -> str:
    """Format `point`, which is in metres in the capture's frame, as coordinates in `frame`."""
    suffix = "" if frame.name == CAPTURE_FRAME else f" in {frame.name}"
    # Adding 0.0 converts -0.0 to 0.0.
    coordinates = ", ".join(f"{round(x, 2) + 0.0:.2f}" for x in frame.transform_point(point))
    return f"[{coordinates}] m{suffix}"
