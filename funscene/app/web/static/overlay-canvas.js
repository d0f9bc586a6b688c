// Drawing primitives for the 2D canvas over the point cloud. Coordinates are in CSS pixels, and a
// color name is the suffix of a `--color-*` property in page.css.

const COLOR_NAMES = ["surface", "text", "border", "object", "element", "remote", "plan"];

export class OverlayCanvas {
  width = 1;
  height = 1;
  #element;
  #camera;
  #context;
  #colors = {};

  /**
   * @param {HTMLCanvasElement} element
   * @param {PerspectiveCamera} camera The camera that `projectPoint` uses.
   */
  constructor(element, camera) {
    this.#element = element;
    this.#camera = camera;
    // `willReadFrequently` selects CPU rasterization: thousands of short strokes are slow on a weak
    // or emulated GPU.
    this.#context = element.getContext("2d", { willReadFrequently: true });
  }

  /** Resolve the color names against the current theme. */
  readThemeColors() {
    for (const name of COLOR_NAMES) {
      this.#element.style.color = `var(--color-${name})`;
      this.#colors[name] = getComputedStyle(this.#element).color;
    }
  }

  /** Clear the canvas, and resize it to `width` by `height`. */
  beginFrame(width, height) {
    this.width = width;
    this.height = height;
    this.#element.width = width * devicePixelRatio;
    this.#element.height = height * devicePixelRatio;
    this.#context.scale(devicePixelRatio, devicePixelRatio);
    this.#context.lineCap = "round";
    this.#context.lineJoin = "round";
  }

  /** Return the `[x, y]` pixel of the `Vector3` `point`, or null if it is depth-clipped. */
  projectPoint(point) {
    const { x, y, z } = point.clone().project(this.#camera);
    return z > -1 && z < 1 ? [((1 + x) * this.width) / 2, ((1 - y) * this.height) / 2] : null;
  }

  /** Stroke `polylines`, each an array of pixels, as one path. */
  strokePolylines(polylines, colorName, lineWidth, opacity, dashPattern = []) {
    const context = this.#context;
    context.beginPath();
    for (const polyline of polylines) {
      polyline.forEach((pixel, index) =>
        index ? context.lineTo(...pixel) : context.moveTo(...pixel),
      );
    }
    context.strokeStyle = this.#colors[colorName];
    context.lineWidth = lineWidth;
    context.globalAlpha = opacity;
    context.setLineDash(dashPattern);
    context.stroke();
  }

  /** Fill the circle of `radius` around the pixel `center`. */
  fillCircle(center, radius, colorName, opacity) {
    this.#setFillStyle(colorName, opacity);
    this.#context.beginPath();
    this.#context.arc(...center, radius, 0, 2 * Math.PI);
    this.#context.fill();
  }

  /** Fill the polygon whose `vertices` are an array of pixels. */
  fillPolygon(vertices, colorName, opacity) {
    this.#setFillStyle(colorName, opacity);
    this.#context.fill(new Path2D(`M${vertices.join("L")}Z`));
  }

  /** Draw `text` in the CSS `font`, centered on the pixel `center`. */
  fillCenteredText(text, center, font, colorName) {
    this.#setFillStyle(colorName, 1);
    Object.assign(this.#context, { font, textAlign: "center", textBaseline: "middle" });
    this.#context.fillText(text, ...center);
  }

  /** Return the width of `text` in the CSS `font`. */
  measureTextWidth(text, font) {
    this.#context.font = font;
    return this.#context.measureText(text).width;
  }

  #setFillStyle(colorName, opacity) {
    this.#context.fillStyle = this.#colors[colorName];
    this.#context.globalAlpha = opacity;
  }
}
