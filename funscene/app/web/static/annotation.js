// The Teach dialog, in which the user annotates a keyframe with a bounding box. The annotation
// becomes a node immediately, and an exemplar for the detector in later builds.

import { buildApiUrl, getJson } from "./api.js";
import { createElement, setChildren } from "./dom.js";
import { submitEdit } from "./edits.js";
import { clampValue } from "./geometry.js";
import { state } from "./state.js";
import { createPlaceholder, openDialog, openForm } from "./widgets.js";

const DIRECTIONS_BY_KEY = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const KEY_STEP_FRACTION = 0.008; // the movement per key press, as a fraction of the image size
const DEFAULT_CORNERS = [
  [0.47, 0.46],
  [0.53, 0.54],
];

/** An image on which one box is drawn with the pointer or the keyboard. */
class BoxEditor {
  #image = createElement("img", { draggable: false, alt: "A frame of the scan" });
  #outline = createElement("i");
  #corners = null; // two opposite corners, in normalized image coordinates
  element = createElement(
    "div.marking",
    { tabIndex: 0, "aria-label": "Drag a box. Arrow keys move it, and with Shift resize it." },
    this.#image,
    this.#outline,
  );

  constructor() {
    this.element.onpointerdown = (event) => {
      this.element.setPointerCapture(event.pointerId);
      const position = this.#getPointerPosition(event);
      this.#setCorners([position, position]);
    };
    this.element.onpointermove = (event) => {
      if (!this.element.hasPointerCapture(event.pointerId)) return;
      this.#setCorners([this.#corners[0], this.#getPointerPosition(event)]);
    };
    this.element.onkeydown = (event) => this.#handleKeyDown(event);
  }

  /** Show the image at `url`, and clear the box. */
  setImage(url) {
    this.#image.src = url;
    this.#setCorners(null);
  }

  /** Return `[left, top, right, bottom]` in normalized image coordinates, or null without a box. */
  getBox() {
    if (!this.#corners) return null;
    const [[x0, y0], [x1, y1]] = this.#corners;
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  }

  #setCorners(corners) {
    this.#corners =
      corners?.map((corner) => corner.map((coordinate) => clampValue(coordinate, 0, 1))) ?? null;
    this.#outline.hidden = !corners;
    if (!corners) return;
    const [left, top, right, bottom] = this.getBox();
    this.#outline.style.inset = [top, 1 - right, 1 - bottom, left]
      .map((fraction) => `${100 * fraction}%`)
      .join(" ");
  }

  #getPointerPosition(event) {
    const { x, y, width, height } = this.#image.getBoundingClientRect();
    return [(event.clientX - x) / width, (event.clientY - y) / height];
  }

  #handleKeyDown(event) {
    if (!(event.key in DIRECTIONS_BY_KEY)) return;
    event.preventDefault();
    const direction = DIRECTIONS_BY_KEY[event.key];
    const moveCorner = (corner) =>
      corner.map((coordinate, axis) => coordinate + KEY_STEP_FRACTION * direction[axis]);
    const [start, end] = this.#corners ?? DEFAULT_CORNERS;
    this.#setCorners([event.shiftKey ? start : moveCorner(start), moveCorner(end)]);
  }
}

/** Open the Teach dialog at the first keyframe that shows the selected node, if there is one. */
export async function openAnnotationForm() {
  const keyframes = await getJson("keyframes");
  if (!keyframes.length) {
    openDialog(
      "Teach",
      createPlaceholder(
        "This scene has no keyframes to annotate.",
        "Build it from its capture to store them.",
      ),
    );
    return;
  }
  const selectedNodeFrames =
    state.nodesById.get(state.selectedId)?.views?.map((view) => view.frame) ?? [];
  const initialIndex = Math.max(
    0,
    keyframes.findIndex((keyframe) => selectedNodeFrames.includes(keyframe.name)),
  );
  const editor = new BoxEditor();
  const caption = createElement("span.muted");
  const slider = createElement("input.grow", {
    type: "range",
    min: 0,
    max: keyframes.length - 1,
    value: initialIndex,
    "aria-label": "Frame",
  });
  const labelInput = createElement("input", {
    required: true,
    maxLength: 60,
    placeholder: "Its name, such as knob",
    "aria-label": "Its name",
  });

  const showKeyframe = () => {
    const index = Number(slider.value);
    editor.setImage(buildApiUrl("keyframe", { number: index }));
    setChildren(caption, `${keyframes[index].name}, ${index + 1} of ${keyframes.length}`);
  };
  slider.oninput = showKeyframe;
  editor.element.onpointerup = () => setTimeout(() => labelInput.focus());
  showKeyframe();

  const submitAnnotation = () => {
    const box = editor.getBox();
    if (!box) throw new Error("No bounding box is drawn. Drag a box around the object first.");
    const { name, size_wh: imageSize } = keyframes[slider.value];
    return submitEdit("marks", {
      frame: name,
      box_xyxy: box.map((fraction, index) => fraction * imageSize[index % 2]),
      label: labelInput.value,
    });
  };
  const instructions = createElement(
    "p.muted",
    "Find a sharp, near view, and drag a box around an object that was missed. " +
      "It becomes a node now, and the next build finds the others like it.",
  );
  const fields = [
    instructions,
    editor.element,
    createElement("div.row", slider, caption),
    labelInput,
  ];
  openForm("Teach by example", fields, "Teach", submitAnnotation, { isWide: true });
}
