"""`overview.png`: cutaway views of the room with labeled nodes and edges, and a list of edges."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import combinations, compress
from textwrap import shorten

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from funscene.scene.detections import compute_box_areas, compute_intersection_areas
from funscene.scene.geometry import OrientedBox, compute_facing_axes
from funscene.scene.graph import Node, SceneGraph
from funscene.visualization.cutaway_view import CutawayView

VIEW_WH = (1320, 1000)
LIST_WIDTH_PX = 480
LIST_ROW_HEIGHT_PX = 23
HEADER_HEIGHT_PX = 84
CLOUD_MARGIN_M = 0.3  # Points further than this from the nodes' bounding box are not drawn.
MAX_LABELED_NODES = 90  # With more nodes, labels would cover the room, so none are drawn.
BACKGROUND_COLOR = (250, 250, 248)
TEXT_COLOR = (30, 34, 40)
SECONDARY_TEXT_COLOR = (110, 116, 124)
DIVIDER_COLOR = (222, 222, 218)
KIND_COLORS = {
    "element": (226, 96, 0),
    "object": (20, 96, 196),
    "local": (0, 140, 84),
    "remote": (160, 40, 190),
}
LEGEND_LABELS = {
    "element": "elements (things to operate)",
    "object": "objects",
    "local": "local edges (on the object)",
    "remote": "remote edges (from a distance)",
}
# Pairs of indices into `OrientedBox.compute_corners`. Adjacent corners differ in one bit.
BOX_EDGES = [(start, end) for start, end in combinations(range(8), 2) if (start ^ end) in (1, 2, 4)]
OUTER_FACE_EDGES = [(start, end) for start, end in BOX_EDGES if start & end & 1]


def draw_overview(graph: SceneGraph, cloud: np.ndarray) -> Image.Image:
    """Return the overview of `graph`, drawn on the (N,) POINT_DTYPE `cloud`, which may be empty."""
    views = [
        _draw_view(graph, cloud, viewer_direction, nodes)
        for viewer_direction, nodes in _select_viewpoints(graph, cloud)
    ]
    height = HEADER_HEIGHT_PX + max(sum(view.height for view in views), 640)
    image = Image.new("RGB", (VIEW_WH[0] + LIST_WIDTH_PX, height), BACKGROUND_COLOR)
    top = HEADER_HEIGHT_PX
    for view in views:
        image.paste(view, (0, top))
        top += view.height
    draw = ImageDraw.Draw(image)
    if len(views) > 1:
        divider_y = HEADER_HEIGHT_PX + views[0].height
        draw.line([28, divider_y, VIEW_WH[0] - 28, divider_y], DIVIDER_COLOR)
        caption = "From another side: what faces away above"
        draw.text((28, divider_y + 10), caption, SECONDARY_TEXT_COLOR, _load_font(18))
    _draw_header(draw, graph)
    _draw_edge_list(draw, graph, height)
    return image


@cache
def _load_font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size_px)


def _format_node_label(node: Node) -> str:
    return f"{shorten(node.label, 30, placeholder='...')}  {' '.join(node.id.split())[:12]}"


def _select_viewpoints(graph: SceneGraph, cloud: np.ndarray) -> list[tuple[np.ndarray, list[Node]]]:
    """Return one or two pairs of a viewer direction and the nodes to draw from it.

    The first direction is the one that most nodes face. If two or more nodes face away from it, the
    second is the best direction for those.
    """
    axes = compute_facing_axes(graph.unit_up, graph.unit_up)
    azimuths = np.radians(np.arange(0, 360, 10))
    directions = np.outer(np.cos(azimuths), axes[:, 2]) + np.outer(np.sin(azimuths), axes[:, 0])

    def select_direction(normals: np.ndarray) -> np.ndarray:
        return directions[np.sqrt((directions @ normals.T).clip(0)).sum(1).argmax()]

    node_normals = np.reshape([node.normal or (0, 0, 0) for node in graph.nodes], (-1, 3))
    main_direction = select_direction(node_normals if node_normals.any() else cloud["normal"][::50])
    is_back_facing = node_normals @ main_direction < -0.1
    if is_back_facing.sum() < 2:
        return [(main_direction, graph.nodes)]
    second_direction = select_direction(node_normals[is_back_facing])
    return [
        (main_direction, list(compress(graph.nodes, ~is_back_facing))),
        (second_direction, list(compress(graph.nodes, is_back_facing))),
    ]


def _draw_view(
    graph: SceneGraph, cloud: np.ndarray, viewer_direction: np.ndarray, nodes: Sequence[Node]
) -> Image.Image:
    """Return a cutaway view of `nodes`, their edges and the other endpoints of those edges."""
    # A cabinet that has parts is omitted, because its doors and drawers show its extent.
    parent_ids = {node.part_of for node in graph.nodes}
    visible_ids = {
        node.id for node in nodes if not (node.label == "cabinet" and node.id in parent_ids)
    }
    edges = [edge for edge in graph.edges if visible_ids & {edge.element, edge.object}]
    visible_ids |= {node_id for edge in edges for node_id in (edge.element, edge.object)}
    visible_nodes = sorted(
        (node for node in graph.nodes if node.id in visible_ids), key=lambda node: node.kind
    )
    corners = {node.id: node.to_box().compute_corners() for node in visible_nodes}
    all_corners = np.vstack([np.zeros((0, 3)), *corners.values()])
    if len(all_corners):
        # Crop the cloud, because distant walls and floor would reduce the scale of the nodes.
        axes = compute_facing_axes(viewer_direction, graph.unit_up)
        bounds = OrientedBox.from_bounds(np.quantile(all_corners @ axes, [0, 1], axis=0), axes)
        cloud = cloud[bounds.compute_axis_distances(cloud["xyz"]).max(1) < CLOUD_MARGIN_M]
    points_to_fit = np.vstack([all_corners, cloud["xyz"][::20]])
    if not len(points_to_fit):
        points_to_fit = np.zeros((1, 3))
    node_fraction = len(nodes) / len(graph.nodes) if nodes else 1
    max_size_wh = VIEW_WH[0], round(VIEW_WH[1] * max(0.45, node_fraction**0.5))
    view = CutawayView.from_points(points_to_fit, viewer_direction, graph.unit_up, max_size_wh)

    # Overlays are drawn with 2x supersampling, for antialiasing.
    width, height = view.size_wh
    image = view.render_cloud(cloud, BACKGROUND_COLOR).resize((2 * width, 2 * height))
    draw = ImageDraw.Draw(image)
    centers_px = {node.id: 2 * view.project_points(np.array(node.center)) for node in visible_nodes}
    for node in visible_nodes:
        if node.kind == "object":
            corners_px = 2 * view.project_points(corners[node.id])
            is_panel = node.rotation and node.size[2] < 0.03
            for start, end in OUTER_FACE_EDGES if is_panel else BOX_EDGES:
                draw.line([*corners_px[start], *corners_px[end]], KIND_COLORS["object"], 3)
    for edge in edges:
        line_width = 3 + round(5 * edge.confidence)
        _draw_edge(draw, centers_px[edge.element], centers_px[edge.object], edge.kind, line_width)
    if len(visible_nodes) <= MAX_LABELED_NODES:
        _draw_labels(draw, visible_nodes, centers_px, image.size)
    for node in reversed(visible_nodes):
        radius = 12 if node.kind == "element" else 8
        draw.circle(tuple(centers_px[node.id]), radius, KIND_COLORS[node.kind], "white", 3)
    return image.reduce(2)


def _draw_edge(
    draw: ImageDraw.ImageDraw, start: np.ndarray, end: np.ndarray, kind: str, line_width: int
) -> None:
    """Draw a line between two pixels: solid for a local edge, and dashed for a remote one."""
    dash_count = 1 if kind == "local" else max(2, round(float(np.linalg.norm(end - start)) / 30))
    vertices = np.linspace(start, end, 2 * dash_count)
    for dash_start, dash_end in zip(vertices[::2], vertices[1::2], strict=True):
        draw.line([*dash_start, *dash_end], KIND_COLORS[kind], line_width)


def _draw_labels(
    draw: ImageDraw.ImageDraw,
    nodes: Sequence[Node],
    centers_px: dict[str, np.ndarray],
    image_wh: tuple[int, int],
) -> None:
    """Greedy label placement: each takes the nearest position that covers no label or node."""
    font = _load_font(27)
    angles = np.radians(np.arange(0, 360, 22.5))
    directions = np.c_[np.sin(angles), -np.cos(angles)]
    image_box = np.array([[0, 0, *image_wh]])
    occupied_boxes = [np.r_[centers_px[node.id] - 18, centers_px[node.id] + 18] for node in nodes]
    label_boxes = []
    for node in nodes:
        center = centers_px[node.id]
        half_size = np.array([font.getlength(_format_node_label(node)) / 2 + 9, 19])
        offsets = np.vstack([directions * (half_size + gap) for gap in (22, 50, 85, 130, 185, 250)])
        candidates = np.c_[center + offsets - half_size, center + offsets + half_size]
        clipped_areas = (
            compute_box_areas(candidates) - compute_intersection_areas(candidates, image_box)[:, 0]
        )
        overlap_areas = compute_intersection_areas(
            candidates + [-4, -4, 4, 4], np.array(occupied_boxes)
        ).sum(1)
        # Labels are preferred above elements, and below objects.
        side_penalties = np.where((offsets[:, 1] > 0) == (node.kind == "element"), 40, 0)
        costs = clipped_areas + overlap_areas + np.linalg.norm(offsets, axis=1) + side_penalties
        box = candidates[costs.argmin()]
        occupied_boxes.append(box)
        label_boxes.append(box)
        draw.line([*center, *center.clip(box[:2], box[2:])], KIND_COLORS[node.kind], 3)
    for node, box in zip(nodes, label_boxes, strict=True):
        draw.rounded_rectangle(box.tolist(), 8, "white", KIND_COLORS[node.kind], 2)
        draw.text(tuple((box[:2] + box[2:]) / 2), _format_node_label(node), TEXT_COLOR, font, "mm")


def _draw_header(draw: ImageDraw.ImageDraw, graph: SceneGraph) -> None:
    """Draw the title, and a legend with the number of nodes or edges of each kind."""
    draw.text((28, 16), "What operates what", TEXT_COLOR, _load_font(27))
    kind_counts = Counter[str](node.kind for node in graph.nodes)
    kind_counts.update(edge.kind for edge in graph.edges)
    x = 28.0
    for kind, legend_label in LEGEND_LABELS.items():
        if kind in ("element", "object"):
            draw.circle((x + 20, 66), 6, KIND_COLORS[kind])
        else:
            _draw_edge(draw, np.array([x, 66]), np.array([x + 26, 66]), kind, 3)
        text = f"{legend_label}: {kind_counts[kind]}"
        draw.text((x + 34, 66), text, SECONDARY_TEXT_COLOR, _load_font(16), "lm")
        x += _load_font(16).getlength(text) + 64


def _build_edge_list_rows(graph: SceneGraph) -> list[tuple[tuple[int, int, int], str, str, str]]:
    """Return (color, element, object, confidence) rows, under a heading row for each relation."""
    nodes_by_id = {node.id: node for node in graph.nodes}
    node_indices = {node_id: index for index, node_id in enumerate(nodes_by_id)}
    edges_by_relation = defaultdict(list)
    for edge in sorted(
        graph.edges, key=lambda edge: (edge.kind, node_indices[edge.element], -edge.confidence)
    ):
        edges_by_relation[edge.relation, edge.kind].append(edge)
    rows = []
    for (relation, kind), edges in edges_by_relation.items():
        rows.append((KIND_COLORS[kind], shorten(relation, 52, placeholder="..."), "", ""))
        for edge in edges:
            element_label = _format_node_label(nodes_by_id[edge.element])
            object_label = _format_node_label(nodes_by_id[edge.object])
            rows.append((TEXT_COLOR, element_label, object_label, f"{edge.confidence:.0%}"))
    return rows or [(SECONDARY_TEXT_COLOR, "Nothing to operate was found.", "", "")]


def _draw_edge_list(draw: ImageDraw.ImageDraw, graph: SceneGraph, image_height: int) -> None:
    rows = _build_edge_list_rows(graph)
    max_rows = (image_height - HEADER_HEIGHT_PX - 40) // LIST_ROW_HEIGHT_PX
    if len(rows) > max_rows:
        rows[max_rows - 1 :] = [(SECONDARY_TEXT_COLOR, "The rest are in scene.json.", "", "")]

    left = VIEW_WH[0] + 14
    draw.line([left - 14, HEADER_HEIGHT_PX + 10, left - 14, image_height - 20], DIVIDER_COLOR)
    for x, title in ((0, "Element"), (195, "Operates"), (405, "Sure")):
        draw.text((left + x, HEADER_HEIGHT_PX - 4), title, SECONDARY_TEXT_COLOR, _load_font(14))
    font = _load_font(15)
    for index, (color, first_column, object_label, confidence) in enumerate(rows):
        y = HEADER_HEIGHT_PX + 22 + LIST_ROW_HEIGHT_PX * index
        if object_label:
            draw.text((left + 12, y), first_column[-23:], color, font)
            draw.text((left + 195, y), object_label[-27:], color, font)
            draw.text((left + 440, y), confidence, color, font, "ra")
        else:
            draw.text((left, y), first_column, color, font)
