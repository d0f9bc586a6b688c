// Draws the graph over the point cloud, and hit-tests it. The overlay is in screen space, so a 3 cm
// knob is as easy to see and to click as a door, and is never occluded.

import { BOX_CORNER_INDICES, getBoxCorners } from "./display-frame.js";
import { getElement, setChildren } from "./dom.js";
import { formatPercent } from "./format.js";
import { computeDistance, isInsideConvexPolygon, isInsideRectangle } from "./geometry.js";
import { OverlayCanvas } from "./overlay-canvas.js";
import { layOutLabels } from "./overlay-labels.js";
import { drawPlan } from "./overlay-plan.js";
import { state } from "./state.js";
import { Vector3 } from "./vendor/three.js";

const PICK_RADIUS_PX = 13;
const MAX_FLAT_BOX_DEPTH_M = 0.06; // a thinner upright box is drawn as its front face only
const MIN_BOX_SIZES_PX = { element: 50, object: 3 };
const REMOTE_EDGE_SEGMENT_COUNT = 20;
const FRONT_FACE_BIT = 4; // set in the corner indices of a box's front face
const BOX_EDGES = BOX_CORNER_INDICES.flatMap((corner) =>
  [1, 2, 4].filter((bit) => !(corner & bit)).map((bit) => [corner, corner | bit]),
);
const FRONT_FACE_EDGES = BOX_EDGES.filter(([start, end]) => start & end & FRONT_FACE_BIT);
const BOX_FACES = [
  [0, 1, 3, 2],
  [4, 5, 7, 6],
  [0, 1, 5, 4],
  [2, 3, 7, 6],
  [0, 2, 6, 4],
  [1, 3, 7, 5],
];

/**
 * A node as drawn in the current frame.
 * @typedef {object} Marker
 * @property {object} node
 * @property {number[]} pixel The projection of the node's center.
 * @property {boolean} isHighlighted
 * @property {number} opacity Reduced while other nodes are selected or cited.
 * @property {number} screenSize The summed length of two projected box diagonals, in pixels.
 * @property {number[][]} [cornerPixels] The projected box corners, if the box is drawn.
 * @property {string} [edgeConfidenceText] The confidence of its edge to the selected node.
 * @property {number[]} [labelRectangle] The bounds of its label, if it has one.
 */

export class GraphOverlay {
  #canvas;
  /** @type {Marker[]} */
  #markers = [];

  /** @param {PerspectiveCamera} camera The camera that also renders the point cloud. */
  constructor(camera) {
    this.#canvas = new OverlayCanvas(getElement("marks"), camera);
  }

  /** Reload the colors. Call before the first frame, and after each change of theme. */
  readThemeColors() {
    this.#canvas.readThemeColors();
  }

  /**
   * Return the id of the node at `pixel` in the last frame, or null. The nearest element's dot has
   * priority, then a label, then the smallest box.
   */
  pickNode(pixel) {
    const getDistance = (marker) => computeDistance(marker.pixel, pixel);
    const isNear = (marker) => getDistance(marker) < PICK_RADIUS_PX;
    const isLabelHit = ({ labelRectangle }) =>
      labelRectangle && isInsideRectangle(pixel, labelRectangle);
    const isBoxHit = ({ cornerPixels }) =>
      cornerPixels &&
      getFacePolygons(cornerPixels).some((polygon) => isInsideConvexPolygon(pixel, polygon));
    const findNearestElement = () =>
      this.#markers
        .filter((marker) => marker.node.kind === "element" && isNear(marker))
        .sort((a, b) => getDistance(a) - getDistance(b))[0];
    const findSmallestBox = () =>
      this.#markers
        .filter((marker) => isBoxHit(marker) || isNear(marker))
        .sort((a, b) => a.screenSize - b.screenSize)[0];
    const marker = findNearestElement() ?? this.#markers.find(isLabelHit) ?? findSmallestBox();
    return marker?.node.id ?? null;
  }

  /** Draw the boxes, edges, dots, plan and labels in a view of `width` by `height` CSS pixels. */
  drawFrame(width, height) {
    this.#canvas.beginFrame(width, height);
    const selectedEdges = state.edgesByNodeId.get(state.selectedId) ?? [];
    const isDimmed = state.selectedId !== null || state.citedIds.length > 0;
    this.#markers = this.#createMarkers(selectedEdges, isDimmed);

    if (!state.room.chunks) this.#drawFloorGrid();
    for (const marker of this.#markers) this.#drawBox(marker);
    const markersById = new Map(this.#markers.map((marker) => [marker.node.id, marker]));
    for (const edge of state.room.edges) {
      const source = markersById.get(edge.element);
      const target = markersById.get(edge.object);
      const isSelected = selectedEdges.includes(edge);
      if (source && target && (edge.confidence >= state.minConfidence || isSelected)) {
        this.#drawEdge(edge, source, target, { isSelected, isDimmed });
      }
    }
    for (const marker of this.#markers) {
      if (marker.node.kind === "element") this.#drawDot(marker);
    }
    const badgeRectangles = drawPlan(this.#canvas, state.plan?.steps ?? []);
    getElement("marks").dataset.steps = badgeRectangles.length;
    const labels = layOutLabels(this.#canvas, this.#markers, badgeRectangles, isDimmed);
    setChildren(getElement("labels"), labels.reverse()); // later siblings are painted on top
  }

  #createMarkers(selectedEdges, isDimmed) {
    const highlightedIds = new Set([
      ...state.citedIds,
      ...selectedEdges.flatMap((edge) => [edge.element, edge.object]),
      state.selectedId,
      state.hoveredId,
    ]);
    const markers = [];
    for (const node of state.nodesById.values()) {
      const isHighlighted = highlightedIds.has(node.id);
      if (!isHighlighted && !state.visibleIds.has(node.id)) continue;
      const pixel = this.#canvas.projectPoint(new Vector3(...node.at));
      const opacity = isDimmed && !isHighlighted ? 0.4 : 1;
      if (pixel) markers.push({ node, pixel, isHighlighted, opacity, screenSize: 0 });
    }
    return markers;
  }

  #drawFloorGrid() {
    const [[minX, , minZ], [maxX, , maxZ]] = state.room.bounds;
    const cellSize = 0.5 * Math.ceil(Math.max(maxX - minX, maxZ - minZ) / 12);
    const projectVertex = ([column, row]) =>
      this.#canvas.projectPoint(new Vector3(column * cellSize, state.room.floor, row * cellSize));
    const cells = [];
    for (let x = Math.floor(minX / cellSize) - 1; x < maxX / cellSize + 1; x++) {
      for (let z = Math.floor(minZ / cellSize) - 1; z < maxZ / cellSize + 1; z++) {
        const outline = [
          [x, z],
          [x + 1, z],
          [x + 1, z + 1],
          [x, z + 1],
          [x, z],
        ].map(projectVertex);
        if (outline.every(Boolean)) cells.push(outline);
      }
    }
    this.#canvas.strokePolylines(cells, "border", 1, 1);
  }

  /** Draw the box of `marker`, and set its `screenSize` and `cornerPixels`. */
  #drawBox(marker) {
    const { node, isHighlighted, opacity } = marker;
    const corners = getBoxCorners(node).map((corner) => this.#canvas.projectPoint(corner));
    if (!corners.every(Boolean)) return;
    marker.screenSize =
      computeDistance(corners[0], corners[7]) + computeDistance(corners[1], corners[6]);
    if (marker.screenSize < MIN_BOX_SIZES_PX[node.kind]) return;
    marker.cornerPixels = corners;

    const isSelected = node.id === state.selectedId;
    const hasPointCloud = state.room.chunks > 0;
    if ((isSelected || !hasPointCloud) && marker.screenSize > 12) {
      for (const polygon of getFacePolygons(corners)) {
        this.#canvas.fillPolygon(polygon, node.kind, isSelected ? 0.12 : 0.05 * opacity);
      }
    }
    const depth = Math.hypot(...node.sides[2]);
    const isFlat = depth < MAX_FLAT_BOX_DEPTH_M && Math.abs(node.sides[2][1]) < 0.5 * depth;
    const segments = (isFlat ? FRONT_FACE_EDGES : BOX_EDGES).map(([start, end]) => [
      corners[start],
      corners[end],
    ]);
    if (hasPointCloud && marker.screenSize > 30) {
      // A halo in the background color keeps the outline legible over the points.
      this.#canvas.strokePolylines(segments, "surface", isHighlighted ? 4.5 : 2.6, 0.4 * opacity);
    }
    const emphasis = isHighlighted ? 1 : 0.35 + 0.6 * (node.confidence ?? 1);
    this.#canvas.strokePolylines(
      segments,
      node.kind,
      isHighlighted ? 2.4 : 1.1,
      opacity * emphasis,
    );
  }

  /** Draw a local edge as a solid line, and a remote edge as a dashed arc. */
  #drawEdge(edge, source, target, { isSelected, isDimmed }) {
    if (computeDistance(source.pixel, target.pixel) < 4) return;
    const isRemote = edge.kind === "remote";
    const isHighlighted =
      isSelected || (source.isHighlighted && target.isHighlighted && state.selectedId === null);
    const lineWidth = 1 + 1.8 * edge.confidence + (isHighlighted ? 0.7 : 0);
    const emphasis = Math.min(1, 0.4 + 0.6 * edge.confidence + (isHighlighted ? 0.4 : 0));
    const opacity = isDimmed && !isHighlighted ? 0.25 * emphasis : emphasis;
    const polyline = isRemote
      ? sampleParabola(source.pixel, target.pixel)
      : [source.pixel, target.pixel];
    const colorName = isRemote ? "remote" : "element";
    if (isHighlighted) this.#canvas.strokePolylines([polyline], "surface", lineWidth + 2.5, 0.6);
    this.#canvas.strokePolylines([polyline], colorName, lineWidth, opacity, isRemote ? [6, 6] : []);
    this.#canvas.fillCircle(target.pixel, 2.5, colorName, opacity);
    if (isSelected) {
      const neighbor = source.node.id === state.selectedId ? target : source;
      neighbor.edgeConfidenceText = formatPercent(edge.confidence);
    }
  }

  #drawDot({ node, pixel, isHighlighted, opacity }) {
    const isSelected = node.id === state.selectedId;
    let radius = this.#markers.length > 400 ? 2.5 : 5;
    if (isSelected) radius = 8;
    else if (isHighlighted) radius = 6.5;
    const borderWidth = radius > 3 ? 1.8 : 0;
    const emphasis = isHighlighted ? 1 : 0.45 + 0.55 * (node.confidence ?? 1);
    this.#canvas.fillCircle(pixel, radius + borderWidth, isSelected ? "text" : "surface", opacity);
    this.#canvas.fillCircle(pixel, radius, "element", opacity * emphasis);
  }
}

function getFacePolygons(cornerPixels) {
  return BOX_FACES.map((face) => face.map((cornerIndex) => cornerPixels[cornerIndex]));
}

/** Return a polyline that arches upward from the pixel `start` to the pixel `end`. */
function sampleParabola(start, end) {
  const length = computeDistance(start, end);
  return Array.from({ length: REMOTE_EDGE_SEGMENT_COUNT + 1 }, (_, index) => {
    const fraction = index / REMOTE_EDGE_SEGMENT_COUNT;
    const [x, y] = start.map(
      (coordinate, axis) => coordinate + fraction * (end[axis] - coordinate),
    );
    return [x, y - 0.6 * length * fraction * (1 - fraction)];
  });
}
