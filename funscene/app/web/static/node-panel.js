// The details panel of the selected node: its attributes, crops, edges and edit controls.

import { buildApiUrl, embeddedScene, getCropUrl } from "./api.js";
import { createElement, getElement, setChildren } from "./dom.js";
import { submitNodeEdit } from "./edits.js";
import { formatNodeName, formatPercent, joinFields } from "./format.js";
import { computeDistance } from "./geometry.js";
import { buildRouteUrl, selectNode } from "./router.js";
import { state, subscribeToState } from "./state.js";
import { createSmallButton, createThumbnailGrid, openForm, wrapWithErrorToast } from "./widgets.js";

const MAX_NODE_OPTIONS = 40;
const MAX_THUMBNAILS = 3;
const MOTION_DESCRIPTIONS = {
  hinge: "It swings on a hinge.",
  slide: "It slides.",
  unknown: "How it moves is not known.",
};

function createNodeLink(node) {
  return createElement(
    "button.link",
    { onclick: () => selectNode(node.id) },
    formatNodeName(node),
    " ",
    createElement("span.muted", node.id),
  );
}

function createEditButton(text, editType, nodes) {
  return createSmallButton(
    text,
    wrapWithErrorToast(() => submitNodeEdit(editType, nodes)),
  );
}

/** Create a drop-down list of the other nodes of `kind`, ordered by distance from `node`. */
function createNodeSelect(node, kind) {
  const getDistance = (other) => computeDistance(other.at, node.at);
  const candidates = [...state.nodesById.values()]
    .filter((other) => other.kind === kind && other !== node)
    .sort((a, b) => getDistance(a) - getDistance(b))
    .slice(0, MAX_NODE_OPTIONS);
  const options = candidates.map((other) =>
    createElement(
      "option",
      { value: other.id },
      `${formatNodeName(other)} (${other.id}), ${getDistance(other).toFixed(2)} m away`,
    ),
  );
  const select = createElement(
    "select",
    { required: true, "aria-label": "The other node" },
    options,
  );
  return { select, getSelectedNode: () => candidates[select.selectedIndex] };
}

function openRenameForm(node) {
  const labelInput = createElement("input", {
    value: node.label,
    required: true,
    maxLength: 200,
    "aria-label": "Its name",
  });
  const submitRename = () => submitNodeEdit("rename", [node], { label: labelInput.value });
  openForm(`Rename ${node.id}`, labelInput, "Rename", submitRename);
  labelInput.select();
}

function openMergeForm(node) {
  const { select, getSelectedNode } = createNodeSelect(node, node.kind);
  const prompt = createElement(
    "p",
    "Which node is a duplicate? Its edges and images move to this one.",
  );
  const submitMerge = () => submitNodeEdit("merge", [node, getSelectedNode()]);
  openForm(`Merge into ${node.id}`, [prompt, select], "Merge", submitMerge);
}

function openLinkForm(node) {
  const isElement = node.kind === "element";
  const { select, getSelectedNode } = createNodeSelect(node, isElement ? "object" : "element");
  const title = isElement ? `What does ${node.id} operate?` : `What operates ${node.id}?`;
  const submitLink = () =>
    submitNodeEdit("link", isElement ? [node, getSelectedNode()] : [getSelectedNode(), node]);
  openForm(title, select, "Link", submitLink);
}

function renderEdgeRow(node, edge, isEditable) {
  const endpoints = [edge.element, edge.object].map((id) => state.nodesById.get(id));
  const otherNode = endpoints.find((endpoint) => endpoint !== node) ?? node;
  const isConfirmed = edge.source === "told" || edge.source === "tried";
  const confidence = formatPercent(edge.confidence);
  const traceUrl = buildRouteUrl("traces", { run: "build", about: edge.id });
  return createElement(
    `li.edge.${edge.kind}`,
    { "data-edge": `${edge.element} ${edge.object}` },
    createElement("div", createNodeLink(otherNode), createElement("p", edge.relation)),
    createElement(
      "div.row",
      createElement("span.meter", createElement("i", { style: { width: confidence } })),
      confidence,
      createElement("span.tag", edge.kind),
      edge.source && createElement(isConfirmed ? "span.tag.confirmed" : "span.tag", edge.source),
    ),
    edge.evidence && createElement("p.muted", edge.evidence),
    isEditable &&
      createElement(
        "div.row",
        !isConfirmed && createEditButton("Confirm", "link", endpoints),
        createEditButton("Reject", "unlink", endpoints),
        edge.id && !isConfirmed && createElement("a.muted", { href: traceUrl }, "Why this edge?"),
      ),
  );
}

/** Return the `{url, title}` of each thumbnail of `node`. */
function getCropImages(node) {
  if (state.status.preview) return [];
  const views = node.views ?? [];
  const storedCrops = views
    .filter((view) => view.crop)
    .slice(0, MAX_THUMBNAILS)
    .map((view) => ({ url: getCropUrl(view.crop), title: `${node.label} in ${view.frame}` }));
  // A node that the user annotated has a score of 1 and no crop file: the server crops on request.
  const isAnnotated = views[0]?.score === 1;
  if (storedCrops.length || embeddedScene || !isAnnotated) return storedCrops;
  return [{ url: buildApiUrl("view", { node: node.id }), title: `${node.label}, as marked` }];
}

function renderAttributes(node) {
  const { frame } = state.room;
  const frameSuffix = frame && frame !== "capture" ? ` in ${frame}` : "";
  const confidenceText = node.confidence !== undefined && `${formatPercent(node.confidence)} sure`;
  const coordinates = node.center.map((coordinate) => coordinate.toFixed(2)).join(", ");
  return [
    createElement("div.muted", joinFields([`${node.kind} ${node.id}`, confidenceText])),
    createElement("div.muted", `at ${coordinates} m${frameSuffix}`),
    createThumbnailGrid(getCropImages(node)),
    createElement("p", node.description),
    node.motion && createElement("p.muted", MOTION_DESCRIPTIONS[node.motion.type]),
  ];
}

function renderEditControls(node) {
  const traceUrl = buildRouteUrl("traces", { run: "build", about: node.id });
  return [
    createElement("p", createElement("a", { href: traceUrl }, "How it was found")),
    createElement(
      "div.row",
      createSmallButton("Rename", () => openRenameForm(node)),
      createSmallButton("Merge", () => openMergeForm(node)),
      createSmallButton("Link", () => openLinkForm(node)),
      createEditButton("Delete", "delete", [node]),
    ),
  ];
}

function renderRelations(node, isEditable) {
  const edges = state.edgesByNodeId.get(node.id);
  const parent = state.nodesById.get(node.part_of);
  const parts = [...state.nodesById.values()].filter((other) => other.part_of === node.id);
  return [
    (edges.length > 0 || !parts.length) &&
      createElement("h3", node.kind === "element" ? "Operates" : "Operated by"),
    createElement(
      "ul",
      edges.map((edge) => renderEdgeRow(node, edge, isEditable)),
    ),
    !edges.length && !parts.length && createElement("p.muted", "Nothing that is known."),
    parent && [createElement("h3", "Part of"), createNodeLink(parent)],
    parts.length > 0 && [
      createElement("h3", "Its parts"),
      createElement(
        "ul",
        parts.map((part) => createElement("li", createNodeLink(part))),
      ),
    ],
  ];
}

/** Show the selected node's panel, or the node list if there is no selection. */
function renderNodePanel() {
  const panel = getElement("panel");
  const node = state.nodesById.get(state.selectedId);
  const hadFocus = getElement("sidebar").contains(document.activeElement);
  const previousId = panel.dataset.node;
  panel.hidden = !node;
  panel.dataset.node = node?.id ?? "";
  getElement("node-list").hidden = Boolean(node);
  if (!node) {
    if (hadFocus && previousId) {
      const previousRow = getElement("list").querySelector(
        `[data-node="${CSS.escape(previousId)}"]`,
      );
      (previousRow ?? getElement("search")).focus();
    }
    return;
  }
  const isEditable = !embeddedScene && !state.status.preview;
  const toolbar = createElement(
    "div.bar",
    createElement("button.link", { onclick: () => selectNode(null) }, "← All nodes"),
    createSmallButton("Fly to it", () => selectNode(node.id)),
  );
  const title = createElement(
    "h2",
    { tabIndex: -1 },
    createElement(`i.dot.${node.kind}`),
    node.label,
  );
  setChildren(
    panel,
    toolbar,
    title,
    renderAttributes(node),
    isEditable && renderEditControls(node),
    renderRelations(node, isEditable),
  );
  if (previousId !== node.id) panel.scrollTop = 0;
  if (hadFocus) title.focus({ preventScroll: true });
}

/** Re-render the panel whenever the selection or the room changes. Call once. */
export function initializeNodePanel() {
  subscribeToState(["selectedId", "room"], renderNodePanel);
}
