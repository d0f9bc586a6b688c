"""Templates that format grounding results as answer text."""

from collections import Counter
from collections.abc import Iterable, Sequence

from funscene.qa.request import GroundingResult
from funscene.relations.graph_index import GraphIndex
from funscene.scene.formatting import format_node_name, format_position
from funscene.scene.graph import Edge, Node
from funscene.scene.transform import Transform

MAX_LISTED_ITEMS = 4
MAX_LISTED_LABELS = 15
SOURCE_NOTES = {"told": "I was told so.", "tried": "It worked when tried."}


class ResponseFormatter:
    def __init__(self, layout: GraphIndex, frame: Transform) -> None:
        self._nodes, self._frame = layout.nodes, frame

    def format_point(self, point: Sequence[float]) -> str:
        return format_position(point, self._frame)

    def format_citation(self, node_id: str) -> str:
        node = self._nodes[node_id]
        return f"{format_node_name(node)} at {self.format_point(node.center)}"

    def format_instructions(self, found: GroundingResult) -> str:
        """What to operate, how, where and how sure, for the first edge; then the runners-up."""
        best, *others = found.edges
        element, target = self._nodes[best.element], self._nodes[best.object]
        where = ", ".join(
            filter(None, [element.description, f"at {self.format_point(element.center)}"])
        )
        lines = [
            f"Use the {format_node_name(element)} for the {format_node_name(target)}: "
            f"{best.relation}.",
            f"Where: {where}.",
            f"Confidence: {best.confidence:.0%}. {_format_edge_source(best)}".rstrip(),
        ]
        listed = (
            f"{self.format_citation(edge.element)} for the "
            f"{format_node_name(self._nodes[edge.object])}: {edge.relation}, {edge.confidence:.0%}"
            for edge in others[:MAX_LISTED_ITEMS]
        )
        meant = {edge.object for edge in found.edges[: found.tied_edge_count]}
        heading = (
            f"{len(meant)} fit. Which do you mean? The others:"
            if len(meant) > 1
            else "Also possible:"
        )
        return "\n".join(lines + _format_list(heading, listed, len(others)))

    def format_purposes(self, found: GroundingResult) -> str:
        elements = list(dict.fromkeys(edge.element for edge in found.edges))
        lines = []
        for element in elements[:MAX_LISTED_ITEMS]:
            own = [edge for edge in found.edges if edge.element == element]
            effects = (
                f"the {format_node_name(self._nodes[e.object])}: {e.relation}, {e.confidence:.0%}"
                for e in own[:MAX_LISTED_ITEMS]
            )
            verb = "is for" if own[0].confidence >= 0.5 else "may be for"
            lines.append(
                f"The {self.format_citation(element)} {verb} "
                f"{'; or '.join(effects)}. {_format_edge_source(own[0])}".rstrip()
            )
        more = [f"And {len(elements) - MAX_LISTED_ITEMS} more."] * (
            len(elements) > MAX_LISTED_ITEMS
        )
        return "\n".join(lines + more)

    def format_locations(self, ids: Sequence[str]) -> str:
        def line(node: Node) -> str:
            sure = "" if node.confidence is None else f", {node.confidence:.0%} sure"
            return ": ".join(filter(None, [self.format_citation(node.id) + sure, node.description]))

        lines = (line(self._nodes[node_id]) for node_id in ids[:MAX_LISTED_ITEMS])
        return "\n".join(_format_list(f"I found {len(ids)}:", lines, len(ids)))

    def format_missing_edge(self, found: GroundingResult) -> str:
        thing = found.node_ids[0]
        if self._nodes[thing].kind == "element":
            return f"I found the {self.format_citation(thing)}, but nothing that it operates."
        verbs = {"open": "opens", "close": "closes", "use": "operates"}
        return (
            f"I found the {self.format_citation(thing)}, but nothing that "
            f"{verbs.get(found.action, 'controls')} it."
        )

    def format_scene_contents(self) -> str:
        counts = Counter(node.label for node in self._nodes.values())
        named = [
            label if n == 1 else f"{label} ({n})"
            for label, n in counts.most_common(MAX_LISTED_LABELS)
        ]
        more = ", and more" if len(counts) > MAX_LISTED_LABELS else ""
        return f"The scene has: {', '.join(named)}{more}." if counts else "The scene is empty."


def _format_edge_source(edge: Edge) -> str:
    if edge.kind == "remote" and edge.source == "inferred":
        return "Wiring cannot be seen, so try it to be sure."
    return SOURCE_NOTES.get(edge.source or "", "")


def _format_list(heading: str, lines: Iterable[str], total: int) -> list[str]:
    more = [f"  and {total - MAX_LISTED_ITEMS} more"] if total > MAX_LISTED_ITEMS else []
    return [heading, *(f"  - {line}" for line in lines), *more] if total else []
