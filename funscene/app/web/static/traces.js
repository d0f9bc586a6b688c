// The Traces view of a build or a conversation: the run list, a timeline with a waterfall of the
// steps, and the details of one step.

import { getCropUrl, getJson } from "./api.js";
import { createElement, getElement, setChildren } from "./dom.js";
import { formatCount, formatDuration, formatJson, formatPercent, joinFields } from "./format.js";
import { clampValue } from "./geometry.js";
import { buildRouteUrl, selectNode } from "./router.js";
import { state } from "./state.js";
import {
  createErrorPlaceholder,
  createPlaceholder,
  createSmallButton,
  createThumbnailGrid,
} from "./widgets.js";

// A step whose children are at least this many model calls, such as one per frame, is collapsed.
const MIN_COLLAPSED_MODEL_CALLS = 6;
const MAX_STEP_ATTACHMENTS = 30; // applies to node buttons and to crops separately
const STEP_TYPE_TITLES = {
  state: "State",
  policy: "Decision",
  tool: "Tool call",
  model: "Model call",
};

let latestRequestId = 0;

const countTokens = (steps) =>
  steps.reduce((sum, step) => sum + (step.tokens.input ?? 0) + (step.tokens.output ?? 0), 0);
const sumDurations = (steps) => steps.reduce((sum, step) => sum + step.seconds, 0);
const isEmpty = (value) =>
  value === null || (typeof value === "object" && Object.keys(value).length === 0);
const createCodeBlock = (text) => createElement("pre", { tabIndex: 0 }, text);

/** Render a step's input or output: a string, an array of chat messages, or any other JSON. */
function renderPayload(payload) {
  if (typeof payload === "string") return createCodeBlock(payload);
  if (Array.isArray(payload) && payload[0]?.role) {
    return payload.map((message) => [
      createElement("p.muted", message.role),
      createCodeBlock(message.text),
    ]);
  }
  if (typeof payload.text !== "string") return createCodeBlock(formatJson(payload));
  const { text, ...otherFields } = payload;
  return [
    text && createCodeBlock(text),
    !isEmpty(otherFields) && createCodeBlock(formatJson(otherFields)),
  ];
}

function renderPayloadSection(title, payload) {
  return isEmpty(payload) ? null : [createElement("h3", title), renderPayload(payload)];
}

function renderStepAttachments(step) {
  const nodeButtons = step.nodes
    .map((id) => state.nodesById.get(id))
    .filter(Boolean)
    .slice(0, MAX_STEP_ATTACHMENTS)
    .map((node) => createSmallButton(`${node.label} ${node.id}`, () => selectNode(node.id)));
  const crops = step.crops
    .slice(0, MAX_STEP_ATTACHMENTS)
    .map((name) => ({ url: getCropUrl(name), title: name }));
  return [
    nodeButtons.length > 0 && [createElement("h3", "About"), createElement("div.row", nodeButtons)],
    createThumbnailGrid(crops),
  ];
}

async function showStepDetails(runId, subjectId, stepId) {
  for (const row of getElement("steps").querySelectorAll(".step")) {
    row.ariaCurrent = Number(row.dataset.step) === stepId ? "true" : null;
  }
  const container = getElement("step");
  let step;
  try {
    step = await getJson("step", { run: runId, about: subjectId, id: stepId });
  } catch (error) {
    setChildren(container, createErrorPlaceholder(error));
    return;
  }
  const isRunningBuild = runId === "running";
  const isInProgress = isRunningBuild && step.error === "interrupted";
  const summary = joinFields([
    STEP_TYPE_TITLES[step.type],
    isInProgress ? "not finished" : formatDuration(step.seconds),
    step.tokens.input && `${step.tokens.input} tokens in, ${step.tokens.output} out`,
    step.cached && "from the cache",
  ]);
  const hasPrompt = Array.isArray(step.input);
  container.dataset.step = stepId;
  setChildren(
    container,
    createElement("h2", step.name),
    createElement("p.muted", summary),
    step.error &&
      !isInProgress && [createElement("h3", "Error"), createElement("p.error", step.error)],
    !isRunningBuild && renderStepAttachments(step),
    renderPayloadSection(hasPrompt ? "Prompt" : "Input", step.input),
    renderPayloadSection(hasPrompt ? "Reply" : "Output", step.output),
  );
}

function renderTimeline(rootSteps, totalSeconds, selectStep) {
  const renderSegment = (step) =>
    createElement(
      "button",
      {
        onclick: () => selectStep(step.id),
        style: { flexGrow: (100 * step.seconds) / totalSeconds },
        title: step.hint,
      },
      createElement("span", step.name),
      createElement("span.muted", formatDuration(step.seconds)),
    );
  return createElement("div.timeline", rootSteps.map(renderSegment));
}

/** Render the timeline and the nested step rows. Clicking either calls `selectStep(id)`. */
function renderWaterfall(steps, selectStep) {
  const childrenByParentId = Map.groupBy(steps, (step) => step.parent ?? 0);
  const rootSteps = childrenByParentId.get(0) ?? [];
  // Root steps are laid end to end, which omits the idle time between a conversation's turns.
  const totalSeconds = sumDurations(rootSteps) || 1;

  // `originSeconds` is the value of `step.started` that maps to the left edge of the waterfall.
  function renderRow(step, originSeconds) {
    const startFraction = clampValue((step.started - originSeconds) / totalSeconds, 0, 0.99);
    const widthFraction = Math.min(1 - startFraction, step.seconds / totalSeconds);
    const bar = createElement("i", {
      style: { marginLeft: formatPercent(startFraction), width: `${100 * widthFraction}%` },
    });
    const isInterrupted = step.error === "interrupted";
    const button = createElement(
      `button.step.${step.type}`,
      { onclick: () => selectStep(step.id), "data-step": step.id },
      createElement(
        step.error && !isInterrupted ? "span.error" : "span",
        step.name,
        " ",
        createElement("span.muted", step.hint, step.cached && " (cached)"),
      ),
      createElement("span.duration-bar", bar),
      createElement("span.muted", isInterrupted ? "…" : formatDuration(step.seconds)),
    );
    return createElement("li", button, renderChildRows(step, originSeconds));
  }

  function renderChildRows(step, originSeconds) {
    const children = childrenByParentId.get(step.id);
    if (!children) return null;
    const list = createElement(
      "ul",
      children.map((child) => renderRow(child, originSeconds)),
    );
    const isCollapsed =
      children.length >= MIN_COLLAPSED_MODEL_CALLS &&
      children.every((child) => child.type === "model");
    if (!isCollapsed) return list;
    const summary = createElement("summary", formatCount(children.length, "model call"));
    return createElement("ul", createElement("details", summary, list));
  }

  const rows = [];
  let elapsedSeconds = 0;
  for (const step of rootSteps) {
    rows.push(renderRow(step, step.started - elapsedSeconds));
    elapsedSeconds += step.seconds;
  }
  return [renderTimeline(rootSteps, totalSeconds, selectStep), createElement("ul", rows)];
}

function renderRunRow(run, currentRunId) {
  const openRun = () => {
    location.hash = buildRouteUrl("traces", { run: run.run });
  };
  return createElement(
    "li",
    createElement(
      "button",
      { onclick: openRun, "aria-current": run.run === currentRunId ? "true" : null },
      createElement("span", run.title),
      createElement("span.muted", run.when),
    ),
  );
}

function renderTraceHeader(runId, runTitle, subjectId) {
  if (!subjectId) return createElement("div.bar", createElement("h2", runTitle));
  const subjectLabel = state.nodesById.get(subjectId)?.label ?? "edge";
  return createElement(
    "div.bar",
    createElement("h2", `Steps behind the ${subjectLabel} ${subjectId}`),
    createElement("a", { href: buildRouteUrl("traces", { run: runId }) }, "Whole build"),
  );
}

function renderTraceSummary(steps, rootSteps) {
  const tokenCount = countTokens(steps);
  return createElement(
    "p.muted",
    joinFields([
      formatCount(steps.length, "step"),
      formatDuration(sumDurations(rootSteps)),
      tokenCount && formatCount(tokenCount, "token"),
    ]),
  );
}

/** Return the last `link` or `fuse` call that involves any node, or undefined. */
function findLastGraphUpdate(steps) {
  return steps.findLast(
    (step) => step.type === "tool" && step.nodes.length && ["link", "fuse"].includes(step.name),
  );
}

/**
 * Fetch and render the Traces view.
 * @param {URLSearchParams} query `run` is the run's id (default "build"). `about` limits a build to
 *   the steps that concern one node or edge id. `step` (an id) or `turn` (from 1) selects a step.
 */
export async function showTraces(query) {
  const requestId = ++latestRequestId;
  const container = getElement("steps");
  if (!container.children.length) setChildren(container, createPlaceholder("Loading…"));
  try {
    const runs = await getJson("runs");
    const findRun = (id) => runs.find(({ run }) => run === id);
    const { run: runId, title } = findRun(query.get("run")) ?? findRun("build") ?? runs[0] ?? {};
    const subjectId = runId === "build" ? query.get("about") : null;
    const steps = runId ? await getJson("trace", { run: runId, about: subjectId }) : [];
    if (requestId !== latestRequestId) return; // superseded by a later navigation

    const selectStep = (stepId) => {
      const stepQuery = { run: runId, ...(subjectId ? { about: subjectId } : {}), step: stepId };
      history.replaceState(null, "", buildRouteUrl("traces", stepQuery));
      showStepDetails(runId, subjectId, stepId);
    };
    const rootSteps = steps.filter((step) => step.parent === null);
    const content = steps.length
      ? [renderTraceSummary(steps, rootSteps), renderWaterfall(steps, selectStep)]
      : createPlaceholder(
          subjectId ? "No step of the build made it." : "There is no trace.",
          "It was imported, or added by an edit.",
        );
    setChildren(
      getElement("runs"),
      runs.map((run) => renderRunRow(run, runId)),
    );
    setChildren(container, renderTraceHeader(runId, title, subjectId), content);

    const subjectStep = subjectId ? findLastGraphUpdate(steps) : undefined;
    const defaultStep = rootSteps[query.get("turn") - 1] ?? subjectStep ?? rootSteps[0];
    const stepId = Number(query.get("step")) || defaultStep?.id;
    if (stepId) await showStepDetails(runId, subjectId, stepId);
    else setChildren(getElement("step"));
  } catch (error) {
    setChildren(container, createErrorPlaceholder(error));
    setChildren(getElement("step"));
  }
}
