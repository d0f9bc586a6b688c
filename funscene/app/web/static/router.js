// Hash-based routing. The URL fragment holds the view and the selected node, so that both survive
// a reload and work with the browser's history.

import { updateState } from "./state.js";

export const VIEW_NAMES = ["room", "traces", "compare"];

/** Return the URL fragment of the view named `view`, with the parameters in `query`. */
export const buildRouteUrl = (view, query = {}) =>
  `#${view}?${new URLSearchParams(query)}`.replace(/\?$/, "");

/**
 * Parse the current URL fragment. An unknown view falls back to "room".
 * @returns {{view: string, query: URLSearchParams}}
 */
export function getRoute() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view: VIEW_NAMES.includes(view) ? view : "room", query: new URLSearchParams(query) };
}

/**
 * Select a node, and navigate to the room view.
 * @param {string | null} id The node's id, or null to clear the selection.
 * @param {{moveCamera?: boolean}} [options] Whether to bring the node into view.
 */
export function selectNode(id, { moveCamera = true } = {}) {
  updateState({ selectedId: id, ...(moveCamera && id !== null ? { cameraTargetIds: [id] } : {}) });
  const url = buildRouteUrl("room", id === null ? {} : { node: id });
  if (location.hash !== url) location.hash = url;
}
