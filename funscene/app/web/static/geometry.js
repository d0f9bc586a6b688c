// Geometry on plain arrays. A rectangle is [left, top, right, bottom].

const RECTANGLE_MARGIN_PX = 2;

/** Return `value` limited to the range from `min` to `max`. */
export const clampValue = (value, min, max) => Math.min(max, Math.max(min, value));

/** Return the Euclidean distance between the points `a` and `b`, of any one dimension. */
export const computeDistance = (a, b) =>
  Math.hypot(...a.map((coordinate, axis) => coordinate - b[axis]));

/** Return the rectangle that bounds the circle of `radius` around the point `[x, y]`. */
export const getBoundingSquare = ([x, y], radius) => [
  x - radius,
  y - radius,
  x + radius,
  y + radius,
];

/** Return whether `rectangle` is within `RECTANGLE_MARGIN_PX` of any rectangle in `others`. */
export function hasOverlap(rectangle, others) {
  const [left, top, right, bottom] = rectangle;
  return others.some(
    ([otherLeft, otherTop, otherRight, otherBottom]) =>
      left < otherRight + RECTANGLE_MARGIN_PX &&
      otherLeft < right + RECTANGLE_MARGIN_PX &&
      top < otherBottom + RECTANGLE_MARGIN_PX &&
      otherTop < bottom + RECTANGLE_MARGIN_PX,
  );
}

/** Return whether the point `[x, y]` is inside the rectangle or on its boundary. */
export function isInsideRectangle([x, y], [left, top, right, bottom]) {
  return x >= left && x <= right && y >= top && y <= bottom;
}

/** Return whether the point `[x, y]` is strictly inside the convex polygon of `vertices`. */
export function isInsideConvexPolygon([x, y], vertices) {
  const crossProductSigns = vertices.map(([x0, y0], index) => {
    const [x1, y1] = vertices[(index + 1) % vertices.length];
    return Math.sign((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0));
  });
  return crossProductSigns.every((sign) => sign !== 0 && sign === crossProductSigns[0]);
}
