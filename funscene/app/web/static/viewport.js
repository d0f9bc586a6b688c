// The 3D view: camera control and animation, on-demand rendering, and pointer and keyboard input.

import { BOX_CORNER_INDICES, getBoxCorners, toDisplayPoint } from "./display-frame.js";
import { getElement } from "./dom.js";
import { clampValue, computeDistance } from "./geometry.js";
import { GraphOverlay } from "./overlay.js";
import { PointCloudRenderer } from "./point-cloud.js";
import { selectNode } from "./router.js";
import { state, subscribeToState, updateState } from "./state.js";
import { Box3, OrbitControls, PerspectiveCamera, Spherical, Vector3 } from "./vendor/three.js";
import { showToast } from "./widgets.js";

const ANIMATION_DURATION_MS = 450;
const IDLE_DELAY_MS = 200; // the time without camera movement after which all points are drawn
const MIN_VIEW_RADIUS_M = 0.75; // the radius that stays in view around a small node
const MAX_CLICK_DISTANCE_PX = 5; // a longer pointer movement is a drag
// Angles are in radians, and `zoom` multiplies the camera's distance.
const CAMERA_MOVES_BY_KEY = {
  ArrowLeft: { azimuth: -0.15 },
  ArrowRight: { azimuth: 0.15 },
  ArrowUp: { polar: -0.12 },
  ArrowDown: { polar: 0.12 },
  "+": { zoom: 0.8 },
  "=": { zoom: 0.8 },
  "-": { zoom: 1.25 },
};

const container = getElement("stage");
const canvas = getElement("scan");
const camera = new PerspectiveCamera(42, 1, 0.05, 100);
let controls;
let overlay;
let pointCloud; // undefined if WebGL is unavailable
let cameraAnimation = null;
let idleTimer;
let displayFrameKey = null;
let isFrameRequested = false;
let isPointCloudDirty = true;
let isCameraMoving = false;

function requestRedraw({ includePointCloud = true } = {}) {
  isPointCloudDirty ||= includePointCloud;
  if (!isFrameRequested) requestAnimationFrame(drawFrame);
  isFrameRequested = true;
}

function advanceCameraAnimation(timestamp) {
  const { start, end, startTime } = cameraAnimation;
  const progress = clampValue((timestamp - startTime) / ANIMATION_DURATION_MS, 0, 1);
  const easedProgress = progress * progress * (3 - 2 * progress); // smoothstep
  camera.position.lerpVectors(start.position, end.position, easedProgress);
  controls.target.lerpVectors(start.target, end.target, easedProgress);
  if (progress === 1) cameraAnimation = null;
  controls.update();
}

function drawFrame(timestamp) {
  if (cameraAnimation) advanceCameraAnimation(timestamp);
  isFrameRequested = false;
  const { clientWidth: width, clientHeight: height } = container;
  if (state.room && width && height) {
    const distance = camera.position.distanceTo(controls.target);
    Object.assign(camera, {
      aspect: width / height,
      near: distance / 50,
      far: distance * 30 + 100,
    });
    camera.updateProjectionMatrix();
    camera.updateMatrixWorld();
    if (isPointCloudDirty) pointCloud?.drawFrame(camera, width, height, isCameraMoving);
    overlay.drawFrame(width, height);
    isPointCloudDirty = false;
    container.dataset.drawn = cameraAnimation ? "moving" : "still";
  }
  if (cameraAnimation) requestRedraw();
}

function handleCameraChange() {
  isCameraMoving = true;
  clearTimeout(idleTimer);
  idleTimer = setTimeout(() => {
    isCameraMoving = false;
    if (pointCloud?.isSubsampled) requestRedraw();
  }, IDLE_DELAY_MS);
  requestRedraw();
}

/**
 * Animate the camera to the nearest position from which all `points` are in view.
 * @param {Vector3[]} points
 * @param {Vector3} normal Points toward the side to view from, and is mutated. If it is nearly
 *   vertical, the camera stays on its current side.
 * @param {object} options
 * @param {number} options.elevationSlope The camera's height per unit of horizontal distance.
 * @param {number} options.fillFraction The fraction of the view that `points` may span.
 * @param {boolean} options.isInstant Whether to skip the animation.
 */
function fitCameraToPoints(points, normal, { elevationSlope, fillFraction, isInstant }) {
  const center = new Box3().setFromPoints(points).getCenter(new Vector3());
  const backward =
    normal.setY(0).lengthSq() > 0.01 ? normal : camera.position.clone().sub(center).setY(0);
  backward.normalize().applyAxisAngle(camera.up, 0.2).setY(elevationSlope).normalize();
  const right = new Vector3().crossVectors(camera.up, backward).normalize();
  const up = new Vector3().crossVectors(backward, right);
  const verticalTangent = Math.tan((camera.fov * Math.PI) / 360) * fillFraction;
  const horizontalTangent = verticalTangent * (container.clientWidth / container.clientHeight || 1);
  let distance = MIN_VIEW_RADIUS_M / Math.min(verticalTangent, horizontalTangent);
  for (const point of points) {
    const offset = point.clone().sub(center);
    const requiredDepth = Math.max(
      Math.abs(offset.dot(right)) / horizontalTangent,
      Math.abs(offset.dot(up)) / verticalTangent,
    );
    distance = Math.max(distance, offset.dot(backward) + requiredDepth);
  }
  const skipsAnimation = isInstant || matchMedia("(prefers-reduced-motion)").matches;
  cameraAnimation = {
    start: { position: camera.position.clone(), target: controls.target.clone() },
    end: { position: center.clone().addScaledVector(backward, distance), target: center },
    startTime: skipsAnimation ? -Infinity : performance.now(),
  };
  container.dataset.drawn = "moving";
  requestRedraw();
}

function fitCameraToRoom({ isInstant = false } = {}) {
  const [lowerBound, upperBound] = state.room.bounds;
  const roomCorners = BOX_CORNER_INDICES.map(
    (cornerIndex) =>
      new Vector3(
        ...lowerBound.map((lower, axis) => ((cornerIndex >> axis) & 1 ? upperBound[axis] : lower)),
      ),
  );
  const nodes = [...state.nodesById.values()];
  const points =
    nodes.length > 3 && !state.status.preview ? nodes.flatMap(getBoxCorners) : roomCorners;
  const elevationSlope = state.room.chunks ? 0.5 : 0.8;
  fitCameraToPoints(points, new Vector3(0, 0, 1), { elevationSlope, fillFraction: 0.9, isInstant });
}

/** View the nodes in `ids` from the front of the first one, or the whole room if none exists. */
function fitCameraToNodes(ids) {
  const nodes = ids.map((id) => state.nodesById.get(id)).filter(Boolean);
  if (!nodes.length) {
    fitCameraToRoom();
    return;
  }
  const points = nodes.flatMap(getBoxCorners);
  if (state.plan && state.citedIds.includes(ids[0])) {
    points.push(...state.plan.steps.map((step) => toDisplayPoint(step.position)));
  }
  fitCameraToPoints(points, new Vector3(...nodes[0].facing), {
    elevationSlope: 0.35,
    fillFraction: 0.72,
    isInstant: false,
  });
}

function addPointerListeners() {
  const getPixel = (event) => [event.offsetX, event.offsetY];
  let pointerDownPixel = [0, 0];
  canvas.addEventListener("pointerdown", (event) => {
    pointerDownPixel = getPixel(event);
    cameraAnimation = null;
  });
  canvas.addEventListener("pointerup", (event) => {
    const pixel = getPixel(event);
    if (event.button === 0 && computeDistance(pixel, pointerDownPixel) < MAX_CLICK_DISTANCE_PX) {
      selectNode(overlay.pickNode(pixel), { moveCamera: false });
    }
  });
  canvas.addEventListener("dblclick", () => {
    if (state.selectedId) selectNode(state.selectedId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const hoveredId = event.buttons ? null : overlay.pickNode(getPixel(event));
    canvas.style.cursor = hoveredId ? "pointer" : "grab";
    if (hoveredId !== state.hoveredId) updateState({ hoveredId });
  });
}

function resetView() {
  if (state.room) fitCameraToRoom();
}

function handleKeyDown(event) {
  if (event.key === "Home") resetView();
  if (!(event.key in CAMERA_MOVES_BY_KEY) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const { azimuth = 0, polar = 0, zoom = 1 } = CAMERA_MOVES_BY_KEY[event.key];
  const orbit = new Spherical().setFromVector3(camera.position.clone().sub(controls.target));
  orbit.set(orbit.radius * zoom, orbit.phi + polar, orbit.theta + azimuth).makeSafe();
  camera.position.setFromSpherical(orbit).add(controls.target);
  controls.update();
}

function handleRoomChange() {
  // Reset the camera only if the display frame changed, as it does for a new scan but not an edit.
  const frameKey = JSON.stringify([state.room.origin, state.room.axes]);
  if (frameKey !== displayFrameKey) fitCameraToRoom({ isInstant: true });
  displayFrameKey = frameKey;
  pointCloud
    ?.loadPoints(state.room.chunks, `${state.status.cloud} ${frameKey}`, state.status.preview)
    .catch((error) => showToast(error.message));
  requestRedraw();
}

/** Create the renderers, and attach the input handlers and state subscriptions. Call once. */
export function initializeViewport() {
  camera.position.set(0, 2, 4);
  controls = new OrbitControls(camera, canvas);
  controls.zoomToCursor = true;
  controls.minDistance = 0.1;
  controls.addEventListener("change", handleCameraChange);
  overlay = new GraphOverlay(camera);
  try {
    pointCloud = new PointCloudRenderer(canvas, requestRedraw);
  } catch {
    showToast("WebGL is unavailable in this browser, so the point cloud is not drawn.");
  }
  addPointerListeners();
  container.onkeydown = handleKeyDown;
  getElement("reset-view").onclick = resetView;
  new ResizeObserver(() => requestRedraw()).observe(container);
  subscribeToState(["room"], handleRoomChange);
  subscribeToState(["cameraTargetIds"], () => fitCameraToNodes(state.cameraTargetIds));
  subscribeToState(["theme"], () => overlay.readThemeColors());
  subscribeToState(["visibleIds", "selectedId", "citedIds", "plan", "hoveredId", "theme"], () =>
    requestRedraw({ includePointCloud: false }),
  );
}
