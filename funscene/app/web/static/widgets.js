// Reusable components: buttons, placeholders, dialogs, thumbnails and the toast.

import { createElement, getElement, setChildren } from "./dom.js";

const TOAST_DURATION_MS = 9000;

let toastTimer;

/** Create a small button labeled `text`, with the click handler `onclick`. */
export const createSmallButton = (text, onclick) =>
  createElement("button.small", { onclick }, text);

/** Create a centered empty-state message. Each string in `children` becomes a paragraph. */
export function createPlaceholder(...children) {
  return createElement(
    "div.placeholder",
    children.map((child) => (child instanceof Node ? child : createElement("p", child))),
  );
}

/** Create a placeholder that shows the message of `error`. */
export const createErrorPlaceholder = (error) =>
  createPlaceholder(createElement("p.error", error.message));

/**
 * Show the modal dialog, replacing its content, and focus its first input.
 * @param {string} title
 * @param {Node} content
 * @param {{isWide?: boolean}} [options]
 */
export function openDialog(title, content, { isWide = false } = {}) {
  const dialog = getElement("dialog");
  const closeButton = createSmallButton("Close", () => dialog.close());
  setChildren(dialog, createElement("div.bar", createElement("h2", title), closeButton), content);
  dialog.className = isWide ? "wide" : "";
  dialog.ariaLabel = title;
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("input:not([type=range]), select")?.focus();
}

/**
 * Show a form in the modal dialog.
 * @param {string} title
 * @param {Node | Node[]} fields
 * @param {string} submitLabel The text of the submit button.
 * @param {() => Promise} submitForm If it throws, the dialog stays open and shows the error.
 * @param {object} [options] Passed to `openDialog`.
 */
export function openForm(title, fields, submitLabel, submitForm, options) {
  const errorMessage = createElement("p.error", { role: "alert" });
  const handleSubmit = async (event) => {
    event.preventDefault();
    try {
      await submitForm();
      getElement("dialog").close();
    } catch (error) {
      setChildren(errorMessage, error.message);
    }
  };
  const footer = createElement(
    "div.row",
    errorMessage,
    createElement("button.primary", submitLabel),
  );
  openDialog(title, createElement("form", { onsubmit: handleSubmit }, fields, footer), options);
}

/**
 * Create a grid of thumbnails, each of which opens at full size when clicked.
 * @param {{url: string, title: string}[]} images
 * @returns {Element | null} Null if `images` is empty.
 */
export function createThumbnailGrid(images) {
  return images.length > 0 ? createElement("div.crops", images.map(createThumbnail)) : null;
}

function createThumbnail({ url, title }) {
  const createImage = () => createElement("img", { src: url, alt: title });
  const showFullSize = () =>
    openDialog(title, createElement("figure", createImage()), { isWide: true });
  return createElement("button", { onclick: showFullSize, title }, createImage());
}

/** Show `text` and any `buttons` as a temporary notification, replacing the current one. */
export function showToast(text, ...buttons) {
  const toast = getElement("toast");
  setChildren(toast, createElement("span", text), buttons);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setChildren(toast), TOAST_DURATION_MS);
}

/** Wrap the async function `action` in an event handler that shows its error as a toast. */
export const wrapWithErrorToast = (action) => () =>
  action().catch((error) => showToast(error.message));
