"""The summary that `demo`, `build` and `import` print."""

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from funscene.api import Scene

MAX_LISTED_LABELS = 12


def format_build_summary(scene: Scene, seconds: float) -> str:
    """Return the label and edge counts of `scene`, whose build took `seconds`."""
    lines = [f"Wrote {scene.path} in {seconds:.0f} s."]
    if not scene.nodes:
        lines.append("Nothing to operate was found. The graph is empty.")
    elif not any(node.kind == "element" for node in scene.nodes):
        lines.append("Nothing to operate was found.")
    for kind, title in (("element", "Elements:"), ("object", "Objects:")):
        if label_counts := Counter(node.label for node in scene.nodes if node.kind == kind):
            entries = [
                f"{label} {count}" for label, count in label_counts.most_common(MAX_LISTED_LABELS)
            ]
            if len(label_counts) > MAX_LISTED_LABELS:
                entries.append("...")
            lines.append(f"  {title:<10}{', '.join(entries)}")
    if scene.nodes:
        edge_counts = Counter(edge.kind for edge in scene.edges)
        lines.append(
            f"  {'Edges:':<10}local {edge_counts['local']}, remote {edge_counts['remote']}"
        )
    lines.append(f"  {'Picture:':<10}{scene.path / 'overview.png'}")
    return "\n".join(lines)
