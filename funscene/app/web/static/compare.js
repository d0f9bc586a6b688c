// The Compare view: the differences between this build and another build of the same capture.

import { getJson } from "./api.js";
import { createElement, getElement, setChildren } from "./dom.js";
import { formatPercent } from "./format.js";
import { buildRouteUrl, selectNode } from "./router.js";
import { createErrorPlaceholder, createPlaceholder } from "./widgets.js";

const COST_TITLES = {
  driver: "Driven by",
  nodes: "Nodes",
  edges: "Edges",
  seconds: "Seconds",
  requests: "Language model requests",
  tokens: "Tokens",
  passes: "Detector passes",
  cached: "Calls answered from the cache",
};
const CHANGE_TITLES = {
  nodes_gained: "Nodes gained",
  nodes_lost: "Nodes lost",
  edges_gained: "Edges gained",
  edges_lost: "Edges lost",
  edges_changed: "Edges whose confidence moved",
};
const MAX_LISTED_CHANGES = 100;

function renderChange(changeType, change) {
  const name = changeType.startsWith("nodes") ? `${change.label} (${change.id})` : change.label;
  const nameElement = changeType.endsWith("lost")
    ? createElement("span", name)
    : createElement("button.link", { onclick: () => selectNode(change.id) }, name);
  const confidenceText = [change.was, change.confidence]
    .filter((value) => typeof value === "number")
    .map(formatPercent)
    .join(" → ");
  return createElement(
    "li",
    createElement("div.bar", nameElement, createElement("span.muted", confidenceText)),
    createElement("p.muted", change.description),
  );
}

function renderChangeSection(changeType, changes) {
  const rows = changes
    .slice(0, MAX_LISTED_CHANGES)
    .map((change) => renderChange(changeType, change));
  return createElement(
    "section",
    { id: changeType },
    createElement("h3", `${CHANGE_TITLES[changeType]}: ${changes.length}`),
    createElement("ul", rows),
  );
}

function renderCostTable(costsByBuild, otherBuildName) {
  const header = createElement(
    "tr",
    createElement("th"),
    createElement("th", "This build"),
    createElement("th", otherBuildName),
  );
  const rows = Object.entries(COST_TITLES).map(([key, title]) =>
    createElement(
      "tr",
      createElement("th", { scope: "row" }, title),
      costsByBuild.map((costs) => createElement("td", costs[key].toLocaleString("en"))),
    ),
  );
  return createElement("table", header, rows);
}

function renderBuildSelect(buildNames, selectedIndex) {
  const handleChange = (event) => {
    location.hash = buildRouteUrl("compare", { other: event.target.selectedIndex });
  };
  const options = buildNames.map((name, index) =>
    createElement("option", { selected: index === selectedIndex }, name),
  );
  return createElement(
    "select",
    { onchange: handleChange, "aria-label": "The other build" },
    options,
  );
}

function renderEmptyState() {
  return createPlaceholder(
    createElement("h2", "There is nothing to compare with yet."),
    "Build the same capture into this directory again, for example with another provider. " +
      "Or name another build:",
    createElement("code", "funscene serve SCENE --compare OTHER_SCENE"),
  );
}

/**
 * Fetch and render the Compare view.
 * @param {URLSearchParams} query `other` is the index of the build to compare with (default 0).
 */
export async function showComparison(query) {
  const container = getElement("compare");
  setChildren(container, createPlaceholder("Comparing…"));
  try {
    const buildNames = await getJson("builds");
    if (!buildNames.length) {
      setChildren(container, renderEmptyState());
      return;
    }
    const otherIndex = Number(query.get("other")) || 0;
    const comparison = await getJson("compare", { other: otherIndex });
    const sections = Object.keys(CHANGE_TITLES).map((changeType) =>
      renderChangeSection(changeType, comparison[changeType]),
    );
    setChildren(
      container,
      createElement(
        "div.row",
        createElement("h2", "This build, against"),
        renderBuildSelect(buildNames, otherIndex),
      ),
      renderCostTable(comparison.costs, buildNames[otherIndex]),
      createElement("div.columns", sections),
    );
  } catch (error) {
    setChildren(container, createErrorPlaceholder(error));
  }
}
