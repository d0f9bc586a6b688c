// Draws the steps of a robot plan as numbered arrows.

import { toDisplayDirection, toDisplayPoint } from "./display-frame.js";
import { getBoundingSquare, hasOverlap } from "./geometry.js";

const DEFAULT_ARROW_LENGTH_M = 0.11;
const MIN_ARC_RADIUS_M = 0.03;
const ARROW_SEGMENT_COUNT = 8;
const ARROWHEAD_LENGTH_PX = 9;
const ARROWHEAD_HALF_ANGLE_RAD = 0.5;
const BADGE_FONT = "600 11px system-ui";
const APPROACH_SKILLS = ["grasp", "press", "plug"]; // their arrows end at the step's position
const TRAVEL_SKILLS = ["pull", "push"]; // their arrows have the length `travel_m`

/** Return the display-frame point at `fraction`, in [0, 1], along the arrow of `step`. */
function interpolateStep(step, fraction) {
  const position = toDisplayPoint(step.position);
  if (step.arc && step.skill !== "probe") {
    const pivot = toDisplayPoint(step.arc.origin);
    if (position.distanceTo(pivot) > MIN_ARC_RADIUS_M) {
      const axis = toDisplayDirection(step.arc.axis).normalize();
      return position
        .sub(pivot)
        .applyAxisAngle(axis, fraction * step.arc.angle_rad)
        .add(pivot);
    }
  }
  const length = TRAVEL_SKILLS.includes(step.skill) ? step.travel_m : DEFAULT_ARROW_LENGTH_M;
  const offset = APPROACH_SKILLS.includes(step.skill) ? fraction - 1 : fraction;
  return position.addScaledVector(toDisplayDirection(step.direction), offset * length);
}

function drawArrow(canvas, shaft) {
  const [previous, tip] = shaft.slice(-2);
  const heading = Math.atan2(tip[1] - previous[1], tip[0] - previous[0]);
  const computeHeadCorner = (angle) => [
    tip[0] - ARROWHEAD_LENGTH_PX * Math.cos(heading + angle),
    tip[1] - ARROWHEAD_LENGTH_PX * Math.sin(heading + angle),
  ];
  const head = [
    computeHeadCorner(ARROWHEAD_HALF_ANGLE_RAD),
    tip,
    computeHeadCorner(-ARROWHEAD_HALF_ANGLE_RAD),
  ];
  canvas.strokePolylines([shaft, head], "surface", 5.5, 1);
  canvas.strokePolylines([shaft, head], "plan", 3, 1);
}

function drawBadge(canvas, stepNumber, center, anchor) {
  canvas.strokePolylines([[anchor, center]], "plan", 1, 0.8);
  canvas.fillCircle(center, 11, "surface", 1);
  canvas.fillCircle(center, 9.5, "plan", 1);
  canvas.fillCenteredText(stepNumber, [center[0], center[1] + 0.5], BADGE_FONT, "surface");
}

/**
 * Draw an arrow and a numbered badge for each step that lies between the clipping planes.
 * @param {OverlayCanvas} canvas
 * @param {object[]} steps The plan's steps, in the capture frame.
 * @returns {number[][]} The pixel rectangle of each badge, which labels must avoid.
 */
export function drawPlan(canvas, steps) {
  const badgeRectangles = [];
  for (const [stepIndex, step] of steps.entries()) {
    const anchor = canvas.projectPoint(toDisplayPoint(step.position));
    const shaft = Array.from({ length: ARROW_SEGMENT_COUNT + 1 }, (_, index) =>
      canvas.projectPoint(interpolateStep(step, index / ARROW_SEGMENT_COUNT)),
    );
    if (!anchor || !shaft.every(Boolean)) continue;
    const badgeCenter = [anchor[0] - 16, anchor[1] + 20];
    while (hasOverlap(getBoundingSquare(badgeCenter, 9), badgeRectangles)) badgeCenter[0] += 21;
    badgeRectangles.push(getBoundingSquare(badgeCenter, 10));
    drawArrow(canvas, shaft);
    drawBadge(canvas, stepIndex + 1, badgeCenter, anchor);
  }
  return badgeRectangles;
}
