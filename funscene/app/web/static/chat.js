// The chat panel. An answer highlights the nodes that it cites, and its plan is drawn in the room.

import { streamJsonLines } from "./api.js";
import { createElement, getElement, setChildren } from "./dom.js";
import { buildRouteUrl, selectNode } from "./router.js";
import { state, subscribeToState, updateState } from "./state.js";
import { createPlaceholder, createSmallButton } from "./widgets.js";

const MAX_CAMERA_TARGETS = 5;
const LIST_ITEM_PATTERN = /^(?:\s+(-|\d+\.) )?(.*)/s;
const POSITION_PATTERN = /^\[[-\d., ]+\] m$/;
// A position such as "[0.1, 2.0, 1.3] m", or a possible citation such as "(n3)" or "[n3]".
const INLINE_TOKEN_PATTERN = /(\[[-\d., ]+\] m|[([][^()[\]\s]{1,200}[)\]])/;

const tabId = `${Date.now()}-${Math.random()}`; // the server keeps one conversation per tab
let turnCount = 0;
let isRequestPending = false;

function renderInlineToken(token) {
  const id = token.slice(1, -1);
  if (/^[([]/.test(token) && state.nodesById.has(id)) {
    return createElement("a.citation", { href: buildRouteUrl("room", { node: id }) }, id);
  }
  return POSITION_PATTERN.test(token) ? createElement("span.position", token) : token;
}

/** Return a paragraph for `line`, with node ids as links, and positions and list items styled. */
function renderAnswerLine(line) {
  const [, bullet, content] = line.match(LIST_ITEM_PATTERN);
  const children = content.split(INLINE_TOKEN_PATTERN).map(renderInlineToken);
  if (!bullet) return createElement("p", children);
  const marker = createElement("span.muted", bullet === "-" ? "•" : bullet);
  return createElement("p.list-item", marker, createElement("span", children));
}

function renderAnswerActions(answer, runId) {
  const createConfirmationButton = (selector, text) =>
    createElement(selector, { onclick: () => sendMessage(text) }, text);
  const traceUrl = buildRouteUrl("traces", { run: runId, turn: turnCount });
  return createElement(
    "div.row",
    answer.proposal && [
      createConfirmationButton("button.small.confirmation.primary", "Yes"),
      createConfirmationButton("button.small.confirmation", "No"),
    ],
    answer.nodes.length > 0 &&
      createElement("button.link.muted", { onclick: () => highlightAnswer(answer) }, "Show"),
    createElement("a.muted", { href: traceUrl }, "How I answered"),
  );
}

/** Highlight the nodes that `answer` cites, select the first, and bring them into view. */
function highlightAnswer(answer) {
  const citedIds = answer.nodes.filter((id) => state.nodesById.has(id));
  const firstId = citedIds[0] ?? null;
  const connectedIds = (state.edgesByNodeId.get(firstId) ?? [])
    .flatMap((edge) => [edge.element, edge.object])
    .filter((id) => citedIds.includes(id));
  updateState({ citedIds, plan: answer.plan ?? null });
  selectNode(firstId, { moveCamera: false });
  if (!firstId) return;
  const otherIds = answer.plan || connectedIds.length === 0 ? citedIds : connectedIds;
  updateState({ cameraTargetIds: [firstId, ...otherIds].slice(0, MAX_CAMERA_TARGETS) });
}

async function sendMessage(text) {
  if (isRequestPending || !text.trim()) return;
  isRequestPending = true;
  getElement("question").value = "";
  const messageLog = getElement("messages");
  for (const element of messageLog.querySelectorAll(".placeholder, .confirmation"))
    element.remove();
  const userMessage = createElement("div.message.mine", text);
  const streamedText = createElement("p");
  const reply = createElement("div.message", streamedText);
  messageLog.append(userMessage, reply);
  messageLog.ariaBusy = "true";
  // Scroll down as the reply grows, but never past the user's message.
  const scrollToReply = () => {
    messageLog.scrollTop = Math.min(
      messageLog.scrollHeight,
      userMessage.offsetTop - messageLog.offsetTop,
    );
  };
  scrollToReply();
  try {
    const request = {
      text,
      tab: tabId,
      model: getElement("model").value || null,
      selected: state.selectedId,
    };
    let finalEvent = { error: "The response ended before the answer was complete." };
    for await (const event of streamJsonLines("chat", request)) {
      if ("text" in event) streamedText.append(event.text);
      else finalEvent = event;
      scrollToReply();
    }
    turnCount++;
    if (finalEvent.error) throw new Error(finalEvent.error);
    const { answer, run: runId } = finalEvent;
    const paragraphs = answer.text.split("\n").filter(Boolean).map(renderAnswerLine);
    setChildren(reply, paragraphs, renderAnswerActions(answer, runId));
    highlightAnswer(answer);
    updateState({ isStale: true });
  } catch (error) {
    if (!streamedText.textContent) streamedText.remove();
    const retryButton = createSmallButton("Try again", () => sendMessage(text));
    reply.append(
      createElement("p.error", { role: "alert" }, error.message),
      createElement("div.row", retryButton),
    );
  }
  messageLog.ariaBusy = "false";
  isRequestPending = false;
  scrollToReply();
}

/** Until the first message is sent, offer example questions about the most confident edges. */
function renderSuggestions() {
  const messageLog = getElement("messages");
  if (messageLog.querySelector(".message")) return;
  const edges = state.room.edges.toSorted((a, b) => b.confidence - a.confidence);
  const openingEdge = edges.find((edge) => edge.kind === "local" && edge.relation.includes("open"));
  const remoteEdge = edges.find((edge) => edge.kind === "remote");
  const getShortLabel = (id) => state.nodesById.get(id).label.split("/")[0].trim();
  const questions = [
    openingEdge && `How do I open the ${getShortLabel(openingEdge.object)}?`,
    remoteEdge && `What does the ${getShortLabel(remoteEdge.element)} do?`,
    openingEdge && `Plan: open the ${getShortLabel(openingEdge.object)}`,
    "What is in here?",
  ].filter(Boolean);
  const buttons = questions.map((question) =>
    createElement("button", { onclick: () => sendMessage(question) }, question),
  );
  const prompt = "Ask how to do something, ask for a robot's plan, or correct the graph.";
  setChildren(messageLog, createPlaceholder(prompt, ...buttons));
}

function clearHighlightsIfDeselected() {
  if (state.selectedId === null && state.citedIds.length > 0 && !isRequestPending) {
    updateState({ citedIds: [], plan: null });
  }
}

function populateModelSelect() {
  const modelSelect = getElement("model");
  if (modelSelect.length) return;
  const modelOptions = state.status.models.map((name) =>
    createElement("option", { value: name }, name),
  );
  setChildren(
    modelSelect,
    modelOptions,
    createElement("option", { value: "" }, "Rules, on this machine"),
  );
  modelSelect.disabled = modelOptions.length === 0;
  if (modelSelect.disabled)
    modelSelect.title = "To offer a language model, start the server with --llm";
}

/** Attach the chat panel's event handlers and state subscriptions. Call once. */
export function initializeChat() {
  getElement("chat-form").onsubmit = (event) => {
    event.preventDefault();
    sendMessage(getElement("question").value);
  };
  subscribeToState(["room"], renderSuggestions);
  subscribeToState(["selectedId"], clearHighlightsIfDeselected);
  subscribeToState(["status"], populateModelSelect);
}
