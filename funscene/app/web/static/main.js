// The entry point: initializes the views, dispatches routes, and polls the server for changes.

import { openAnnotationForm } from "./annotation.js";
import { embeddedScene, getJson } from "./api.js";
import { initializeChat } from "./chat.js";
import { showComparison } from "./compare.js";
import { createElement, getElement, setChildren } from "./dom.js";
import { openEditLog } from "./edits.js";
import { formatCount } from "./format.js";
import { initializeNodeList } from "./node-list.js";
import { initializeNodePanel } from "./node-panel.js";
import { buildRouteUrl, getRoute, selectNode, VIEW_NAMES } from "./router.js";
import { setRoom, state, subscribeToState, updateState } from "./state.js";
import { showTraces } from "./traces.js";
import { initializeViewport } from "./viewport.js";
import { createPlaceholder, wrapWithErrorToast } from "./widgets.js";

const POLL_INTERVAL_MS = 1500;

const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
let refreshQueue = Promise.resolve();

function showCurrentRoute() {
  const { view, query } = embeddedScene ? { ...getRoute(), view: "room" } : getRoute();
  for (const name of VIEW_NAMES) {
    getElement(name).hidden = name !== view;
    getElement(`to-${name}`).ariaCurrent = name === view ? "page" : null;
  }
  if (view === "traces") showTraces(query);
  else if (view === "compare") showComparison(query);
  else if (state.room && query.get("node") !== state.selectedId) {
    const id = state.nodesById.has(query.get("node")) ? query.get("node") : null;
    updateState({ selectedId: id, ...(id === null ? {} : { cameraTargetIds: [id] }) });
  }
}

/** Show `lines` over the 3D view. With no arguments, hide the notice. */
function setNotice(...lines) {
  getElement("notice").hidden = lines.length === 0;
  setChildren(getElement("notice"), ...createPlaceholder(...lines).children);
}

/** Show `children` below the header. With no arguments, hide the banner. */
function setBanner(...children) {
  getElement("banner").hidden = children.length === 0;
  setChildren(getElement("banner"), children);
}

function showRoom(room, sceneName) {
  const isFirstLoad = !state.room;
  setChildren(getElement("scene-name"), sceneName);
  document.title = `${sceneName} · funscene`;
  setRoom(room);
  if (room.nodes.length || state.status.preview) setNotice();
  else
    setNotice(
      "This scene has no nodes.",
      "Nothing that can be operated was found. Scan handles and switches from closer by.",
    );
  if (isFirstLoad && getRoute().view === "room") showCurrentRoute();
}

function showMissingRoomNotice(isBuilding) {
  if (isBuilding) setNotice("The build has begun.", "The room appears in a moment.");
  else
    setNotice(
      "This scene's first build has not finished.",
      "Run its build command again, and watch it here.",
    );
}

function updateBuildBanner(status) {
  if (!status.building) {
    setBanner();
    return;
  }
  const progress = status.preview ? `: ${formatCount(state.nodesById.size, "node")} so far` : "";
  const traceLink = createElement(
    "a",
    { href: buildRouteUrl("traces", { run: "running" }) },
    "See its steps",
  );
  setBanner(`A build is running${progress}. `, traceLink);
}

/** Fetch the server's status, and reload the room if `status.version` has changed. */
async function refreshScene() {
  try {
    const previousStatus = state.status;
    const status = await getJson("status");
    const hasNewVersion = status.version && status.version !== previousStatus.version;
    const room = hasNewVersion ? await getJson("room", { preview: status.preview }) : null;
    updateState({ status });
    if (room) showRoom(room, status.name);
    else if (!state.room) showMissingRoomNotice(status.building);
    for (const button of document.querySelectorAll(".edit-control")) {
      button.disabled = !state.room || status.preview;
    }
    updateBuildBanner(status);
    if (status.building !== previousStatus.building && getRoute().view === "traces")
      showCurrentRoute();
  } catch (error) {
    if (state.room) setBanner(createElement("span.error", error.message));
    else setNotice(createElement("p.error", error.message));
  }
}

/** Run `refreshScene` after all pending refreshes, so that responses are applied in order. */
function enqueueRefresh() {
  refreshQueue = refreshQueue.then(refreshScene);
  return refreshQueue;
}

async function pollServer() {
  if (!document.hidden || !state.room) await enqueueRefresh();
  setTimeout(pollServer, POLL_INTERVAL_MS);
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  updateState({ theme });
}

function toggleTheme() {
  const isDark = state.theme ? state.theme === "dark" : darkModeQuery.matches;
  setTheme(isDark ? "light" : "dark");
  if (!embeddedScene) localStorage.theme = state.theme;
}

function handleKeyboardShortcut(event) {
  if (getElement("dialog").open || getRoute().view !== "room") return;
  if (event.key === "Escape") selectNode(null);
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    selectNode(null);
    getElement("search").focus();
  }
}

function updateRoomLink() {
  const query = state.selectedId ? { node: state.selectedId } : {};
  getElement("to-room").href = buildRouteUrl("room", query);
}

getElement("theme").onclick = toggleTheme;
getElement("teach").onclick = wrapWithErrorToast(openAnnotationForm);
getElement("history").onclick = wrapWithErrorToast(openEditLog);
darkModeQuery.onchange = () => setTheme(state.theme);
addEventListener("hashchange", showCurrentRoute);
addEventListener("keydown", handleKeyboardShortcut);
subscribeToState(["isStale"], enqueueRefresh);
subscribeToState(["selectedId"], updateRoomLink);

document.body.classList.toggle("exported", Boolean(embeddedScene));
initializeNodeList();
initializeNodePanel();
initializeViewport();
setTheme(embeddedScene ? undefined : localStorage.theme);
showCurrentRoute();
if (embeddedScene) {
  showRoom(embeddedScene.room, embeddedScene.room.name);
} else {
  initializeChat();
  pollServer();
}
