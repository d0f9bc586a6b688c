// The display frame, in which the server sends the room: meters, +Y up, origin near the scan.

import { state } from "./state.js";
import { Vector3 } from "./vendor/three.js";

/** Bit `k` of a box corner's index is set if the corner is at the upper end of axis `k`. */
export const BOX_CORNER_INDICES = [0, 1, 2, 3, 4, 5, 6, 7];

const cornersByNode = new WeakMap();

/** Return the `Vector3` corners of the oriented box of `node`. They are cached: do not mutate. */
export function getBoxCorners(node) {
  if (!cornersByNode.has(node)) {
    const computeCorner = (cornerIndex) =>
      node.sides.reduce(
        (corner, side, axis) =>
          corner.addScaledVector(new Vector3(...side), ((cornerIndex >> axis) & 1) - 0.5),
        new Vector3(...node.at),
      );
    cornersByNode.set(node, BOX_CORNER_INDICES.map(computeCorner));
  }
  return cornersByNode.get(node);
}

/** Rotate the array `direction` from the capture frame to the display frame, as a `Vector3`. */
export function toDisplayDirection(direction) {
  const projectOntoAxis = (axis) =>
    axis.reduce((sum, component, index) => sum + component * direction[index], 0);
  return new Vector3(...state.room.axes.map(projectOntoAxis));
}

/** Transform the array `point` from the capture frame to the display frame, as a `Vector3`. */
export function toDisplayPoint(point) {
  return toDisplayDirection(point.map((coordinate, axis) => coordinate - state.room.origin[axis]));
}
