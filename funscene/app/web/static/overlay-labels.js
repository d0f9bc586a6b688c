// Greedy label placement: in priority order, each label takes its first candidate position that
// overlaps no dot and no other label.

import { createElement } from "./dom.js";
import { joinFields } from "./format.js";
import { getBoundingSquare, hasOverlap } from "./geometry.js";
import { state } from "./state.js";

const MAX_CANDIDATE_MARKERS = 150;
const MAX_LABELS = 32;
const MAX_LABELS_WHEN_DIMMED = 10; // highlighted markers may exceed it
const CROWDED_MARKER_COUNT = 300; // above it, only highlighted markers are labeled
// These match `.label` in page.css.
const LABEL_FONT = "600 12px system-ui";
const LABEL_HEIGHT_PX = 18;
const LABEL_PADDING_PX = 6;
const MAX_LABEL_WIDTH_PX = 230;

/** Rank the selected node first, then highlighted nodes, then elements, then objects by size. */
function computePriority({ node, isHighlighted, screenSize }) {
  let priority = node.kind === "element" ? 150 : Math.min(screenSize, 140);
  if (isHighlighted) priority += 1e5;
  if (node.id === state.selectedId) priority += 1e6;
  return priority;
}

/** Return the possible rectangles of a label of `width` pixels, in order of preference. */
function getCandidateRectangles({ node, pixel: [x, y], isHighlighted }, width) {
  const right = [x + 11, y - 9];
  const left = [x - 11 - width, y - 9];
  const above = [x - width / 2, y - 29];
  const below = [x - width / 2, y + 11];
  const corners =
    node.kind === "object" ? [below, right, left, above] : [right, left, above, below];
  if (isHighlighted) corners.push([x - width / 2, y - 52]);
  return corners.map(([minX, minY]) => [minX, minY, minX + width, minY + LABEL_HEIGHT_PX]);
}

function chooseRectangle(marker, candidates, occupiedRectangles, dotRectangles) {
  const freeCandidates = candidates.filter(
    (candidate) => !hasOverlap(candidate, occupiedRectangles),
  );
  const best = freeCandidates.find((candidate) => !hasOverlap(candidate, dotRectangles));
  if (best || !marker.isHighlighted) return best;
  // A highlighted label may cover a dot and, unless a plan is shown, another label.
  return freeCandidates[0] ?? (state.plan ? undefined : candidates[0]);
}

function createLabel({ node, pixel, isHighlighted, labelRectangle: [left, top] }, text) {
  const properties = {
    style: { translate: `${Math.round(left)}px ${Math.round(top)}px` },
    "data-node": node.id,
    "data-at": pixel.map(Math.round).join(),
  };
  const label = createElement(`span.label.${node.kind}`, properties, text);
  label.classList.toggle("highlighted", isHighlighted);
  label.classList.toggle("selected", node.id === state.selectedId);
  return label;
}

/**
 * Position the labels, and set `labelRectangle` on each marker that gets one.
 * @param {OverlayCanvas} canvas
 * @param {Marker[]} markers
 * @param {number[][]} reservedRectangles Pixel rectangles that labels must avoid.
 * @param {boolean} isDimmed Whether any node is selected or cited.
 * @returns {Element[]} The labels, by descending priority.
 */
export function layOutLabels(canvas, markers, reservedRectangles, isDimmed) {
  const visibleMarkers = markers.filter(
    ({ pixel: [x, y] }) => x > 0 && y > 0 && x < canvas.width && y < canvas.height,
  );
  const isCrowded = visibleMarkers.length > CROWDED_MARKER_COUNT;
  const dotRectangles = (isCrowded ? [] : visibleMarkers)
    .filter((marker) => marker.node.kind === "element")
    .map((marker) => getBoundingSquare(marker.pixel, 6));
  const occupiedRectangles = [...reservedRectangles];
  const labels = [];
  visibleMarkers.sort((a, b) => computePriority(b) - computePriority(a));
  for (const marker of visibleMarkers.slice(0, MAX_CANDIDATE_MARKERS)) {
    const { node, isHighlighted, edgeConfidenceText } = marker;
    const requiresHighlight = isCrowded || (isDimmed && labels.length >= MAX_LABELS_WHEN_DIMMED);
    if (labels.length >= MAX_LABELS || (requiresHighlight && !isHighlighted)) break;
    const text = isHighlighted ? joinFields([node.label, node.id, edgeConfidenceText]) : node.label;
    const width = Math.min(
      MAX_LABEL_WIDTH_PX,
      canvas.measureTextWidth(text, LABEL_FONT) + 2 * LABEL_PADDING_PX,
    );
    const candidates = getCandidateRectangles(marker, width).filter(
      ([left, top, right]) => left > 0 && top > 0 && right < canvas.width,
    );
    marker.labelRectangle = chooseRectangle(marker, candidates, occupiedRectangles, dotRectangles);
    if (!marker.labelRectangle) continue;
    occupiedRectangles.push(marker.labelRectangle);
    labels.push(createLabel(marker, text));
  }
  return labels;
}
