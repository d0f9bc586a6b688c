// The searchable node list, and the filters that it shares with the 3D view.

import { createElement, getElement, setChildren } from "./dom.js";
import { formatCount, formatPercent } from "./format.js";
import { selectNode } from "./router.js";
import { state, subscribeToState, updateState } from "./state.js";
import { createPlaceholder } from "./widgets.js";

const MAX_LISTED_NODES = 200;
const FOCUS_OFFSETS_BY_KEY = { ArrowDown: 1, ArrowUp: -1 };

function findMatchingNodes(minConfidence) {
  const searchTerms = getElement("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const hasAllTerms = (text) => searchTerms.every((term) => text.toLowerCase().includes(term));
  const candidates = [...state.nodesById.values()].filter(
    (node) => getElement(`show-${node.kind}`).checked && (node.confidence ?? 1) >= minConfidence,
  );
  const labelMatches = candidates.filter((node) => hasAllTerms(`${node.id} ${node.label}`));
  if (labelMatches.length) return labelMatches;
  // A description also names the node's neighbors, so it is searched only if no label matches.
  return candidates.filter((node) =>
    hasAllTerms(`${node.id} ${node.label} ${node.description ?? ""}`),
  );
}

function renderNodeRow(node) {
  const title = createElement(
    "span",
    createElement(`i.dot.${node.kind}`),
    node.label,
    " ",
    createElement("span.muted", node.id),
  );
  return createElement(
    "li",
    createElement(
      "button",
      { onclick: () => selectNode(node.id), "data-node": node.id },
      title,
      createElement("span.muted", node.description),
    ),
  );
}

function applyFilters() {
  const minConfidence = getElement("min-confidence").value / 100;
  const matches = findMatchingNodes(minConfidence);
  updateState({ visibleIds: new Set(matches.map((node) => node.id)), minConfidence });

  const nodeCount = state.nodesById.size;
  const omittedCount = matches.length - MAX_LISTED_NODES;
  const createHintRow = (...lines) => createElement("li", createPlaceholder(...lines));
  setChildren(
    getElement("list"),
    matches.slice(0, MAX_LISTED_NODES).map(renderNodeRow),
    nodeCount > 0 &&
      matches.length === 0 &&
      createHintRow("No node matches.", "Clear the search, or lower the confidence."),
    omittedCount > 0 && createHintRow(`And ${omittedCount} more. Search to find one.`),
  );
  setChildren(
    getElement("min-confidence-value"),
    minConfidence ? `≥ ${formatPercent(minConfidence)}` : "any",
  );
  const matchCountPrefix = matches.length < nodeCount ? `${matches.length} of ` : "";
  const edgeCount = state.room?.edges.length ?? 0;
  setChildren(
    getElement("count"),
    `${matchCountPrefix}${formatCount(nodeCount, "node")}, ${formatCount(edgeCount, "edge")}`,
  );
}

/** Arrow keys move the focus through the rows. Enter in the search box opens the first row. */
function handleKeyDown(event) {
  const focusableElements = [
    getElement("search"),
    ...getElement("list").querySelectorAll("button"),
  ];
  const focusedIndex = focusableElements.indexOf(event.target);
  const offset = FOCUS_OFFSETS_BY_KEY[event.key];
  if (focusedIndex === 0 && event.key === "Enter") focusableElements[1]?.click();
  else if (focusedIndex >= 0 && offset) focusableElements[focusedIndex + offset]?.focus();
  else return;
  event.preventDefault();
}

/** Attach the node list's event handlers and state subscriptions. Call once. */
export function initializeNodeList() {
  getElement("node-list").oninput = applyFilters;
  getElement("node-list").onkeydown = handleKeyDown;
  subscribeToState(["room"], applyFilters);
}
