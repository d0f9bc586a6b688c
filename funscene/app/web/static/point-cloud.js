// Renders the colored point cloud with WebGL. Each chunk is a uniform subsample, so the first one
// already covers the whole room.

import { fetchPointChunk } from "./api.js";
import {
  BufferAttribute,
  BufferGeometry,
  Points,
  Scene,
  ShaderMaterial,
  WebGLRenderer,
} from "./vendor/three.js";

const BYTES_PER_POINT = 18;
const POINT_SIZE_M = 0.019; // slightly more than the point spacing, so that surfaces have no holes
const EAGER_CHUNK_COUNT = 2; // loaded without delay, and each rendered on arrival
const CHUNK_DELAY_MS = 400; // before each later chunk, to keep the page responsive

// Back-face culling: points that face away from the camera are moved outside the clip volume, so
// that the near walls do not occlude the room.
const vertexShader = `
  attribute vec3 pointColor;
  uniform float pointScale;
  varying vec3 vColor;
  void main() {
    vec4 viewPosition = modelViewMatrix * vec4(position, 1.0);
    bool isBackFacing = dot(normal, normalize(cameraPosition - position)) < -0.12;
    gl_Position = isBackFacing ? vec4(2.0, 2.0, 2.0, 1.0) : projectionMatrix * viewPosition;
    gl_PointSize = clamp(pointScale / -viewPosition.z, 1.3, 28.0);
    vColor = pointColor;
  }`;
const fragmentShader = `
  varying vec3 vColor;
  void main() {
    if (length(gl_PointCoord - 0.5) > 0.56) discard;
    gl_FragColor = vec4(vColor, 1.0);
  }`;

function decodeChunk(buffer) {
  const pointCount = buffer.byteLength / BYTES_PER_POINT;
  const positions = new Float32Array(buffer, 0, 3 * pointCount);
  const normals = new Int8Array(buffer, 12 * pointCount, 3 * pointCount);
  const colors = new Uint8Array(buffer, 15 * pointCount, 3 * pointCount);
  return new BufferGeometry()
    .setAttribute("position", new BufferAttribute(positions, 3))
    .setAttribute("normal", new BufferAttribute(normals, 3, true))
    .setAttribute("pointColor", new BufferAttribute(colors, 3, true));
}

export class PointCloudRenderer {
  /** Whether the last frame drew only the first of several chunks. */
  isSubsampled = false;
  #scene = new Scene();
  #material = new ShaderMaterial({
    vertexShader,
    fragmentShader,
    uniforms: { pointScale: { value: 1 } },
  });
  #renderer;
  #requestRedraw;
  #cloudKey = null;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {() => void} requestRedraw Called when newly loaded points should be shown.
   * @throws If WebGL is unavailable.
   */
  constructor(canvas, requestRedraw) {
    this.#renderer = new WebGLRenderer({ canvas, alpha: true });
    this.#requestRedraw = requestRedraw;
  }

  /**
   * Replace the points by fetching `chunkCount` chunks in sequence.
   * @param {number} chunkCount
   * @param {string} cloudKey Identifies the cloud. The current key is a no-op, and a new key
   *   cancels any load in progress.
   * @param {boolean} isPreview Whether to read the running build's preview.
   */
  async loadPoints(chunkCount, cloudKey, isPreview) {
    if (cloudKey === this.#cloudKey) return;
    this.#cloudKey = cloudKey;
    for (const chunk of this.#scene.children) chunk.geometry.dispose();
    this.#scene.clear();
    for (let chunkIndex = 0; chunkIndex < chunkCount; chunkIndex++) {
      const isEager = chunkIndex < EAGER_CHUNK_COUNT;
      if (!isEager) await new Promise((resolve) => setTimeout(resolve, CHUNK_DELAY_MS));
      const buffer = await fetchPointChunk(chunkIndex, isPreview);
      if (cloudKey !== this.#cloudKey) return;
      const chunk = new Points(decodeChunk(buffer), this.#material);
      chunk.frustumCulled = false;
      this.#scene.add(chunk);
      if (isEager || chunkIndex === chunkCount - 1) this.#requestRedraw();
    }
  }

  /**
   * Render from `camera` at `width` by `height` CSS pixels. While `isCameraMoving`, only the first
   * chunk is drawn, with larger points.
   */
  drawFrame(camera, width, height, isCameraMoving) {
    const chunks = this.#scene.children;
    const canvas = this.#renderer.domElement;
    const pixelRatio = Math.min(devicePixelRatio, 2);
    const bufferWidth = Math.floor(width * pixelRatio);
    const bufferHeight = Math.floor(height * pixelRatio);
    if (canvas.width !== bufferWidth || canvas.height !== bufferHeight) {
      this.#renderer.setSize(bufferWidth, bufferHeight, false);
    }
    this.isSubsampled = isCameraMoving && chunks.length > 1;
    for (const [index, chunk] of chunks.entries())
      chunk.visible = index === 0 || !this.isSubsampled;
    const sizeFactor = this.isSubsampled ? Math.min(2, Math.sqrt(chunks.length)) : 1;
    const focalLengthPx = (bufferHeight * camera.projectionMatrix.elements[5]) / 2;
    this.#material.uniforms.pointScale.value = POINT_SIZE_M * sizeFactor * focalLengthPx;
    this.#renderer.render(this.#scene, camera);
    canvas.dataset.chunks = chunks.length;
  }
}
