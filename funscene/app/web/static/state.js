// The observable store that all views share. Views change it with `updateState`, and re-render
// by subscribing to the keys that they display.

export const state = {
  status: {}, // the latest response of api/status
  room: null, // the latest response of api/room
  nodesById: new Map(),
  edgesByNodeId: new Map(), // incident edges, by descending confidence
  visibleIds: new Set(), // the nodes that pass the filters
  minConfidence: 0,
  selectedId: null,
  hoveredId: null,
  citedIds: [], // the nodes that the last answer cited
  plan: null,
  cameraTargetIds: null, // the nodes to bring into view; an empty array means the whole room
  theme: undefined, // "light" or "dark"; undefined follows the system
  isStale: false, // updating this key triggers a refresh from the server
};

const subscriptions = [];

/** Call `listener(changes)` after each update that sets any of the state keys in `keys`. */
export function subscribeToState(keys, listener) {
  subscriptions.push({ keys, listener });
}

/** Merge `changes` into `state`, and notify the subscribers of its keys, even for equal values. */
export function updateState(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of subscriptions) {
    if (keys.some((key) => key in changes)) listener(changes);
  }
}

/** Store and index `room`. Nodes that no longer exist are deselected and no longer cited. */
export function setRoom(room) {
  const nodesById = new Map(room.nodes.map((node) => [node.id, node]));
  const edgesByNodeId = new Map(room.nodes.map((node) => [node.id, []]));
  for (const edge of room.edges.toSorted((a, b) => b.confidence - a.confidence)) {
    edgesByNodeId.get(edge.element).push(edge);
    edgesByNodeId.get(edge.object).push(edge);
  }
  updateState({
    room,
    nodesById,
    edgesByNodeId,
    selectedId: nodesById.has(state.selectedId) ? state.selectedId : null,
    citedIds: state.citedIds.filter((id) => nodesById.has(id)),
  });
}
