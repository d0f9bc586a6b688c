// The edit log: submitting an edit, undoing one, and the dialog that lists them.

import { getJson, postJson } from "./api.js";
import { createElement } from "./dom.js";
import { updateState } from "./state.js";
import {
  createPlaceholder,
  createSmallButton,
  openDialog,
  showToast,
  wrapWithErrorToast,
} from "./widgets.js";

const formatSentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

async function undoEdit(editId) {
  await postJson("undo", { id: editId });
  updateState({ isStale: true });
  showToast("Undone.");
}

/** POST `body` to an `endpoint` that stores an edit, refresh the scene, and offer an undo. */
export async function submitEdit(endpoint, body) {
  const edit = await postJson(endpoint, body).finally(() => updateState({ isStale: true }));
  const undoButton = createSmallButton(
    "Undo",
    wrapWithErrorToast(() => undoEdit(edit.id)),
  );
  showToast(`Stored: ${edit.summary}.`, undoButton);
}

/**
 * Submit an edit of existing nodes.
 * @param {"rename" | "merge" | "link" | "unlink" | "delete"} editType
 * @param {object[]} nodes The edit's operands. For an edge, the element precedes the object.
 * @param {object} [extraFields] Further request fields, such as `label`.
 */
export function submitNodeEdit(editType, nodes, extraFields = {}) {
  return submitEdit("edits", {
    change: editType,
    ids: nodes.map((node) => node.id),
    centers: nodes.map((node) => node.center),
    only: false,
    ...extraFields,
  });
}

function renderEditRow(edit) {
  const handleUndo = wrapWithErrorToast(() => undoEdit(edit.id).then(openEditLog));
  const details = createElement(
    "div",
    formatSentence(edit.summary),
    createElement("p.muted", `${edit.source}, ${new Date(edit.time).toLocaleString()}`),
    edit.unmatched && createElement("p.muted.error", `Not applied: ${edit.unmatched}.`),
  );
  return createElement("li.bar", details, createSmallButton("Undo", handleUndo));
}

/** Open a dialog that lists the active edits, newest first, each with an undo button. */
export async function openEditLog() {
  const edits = (await getJson("edits")).reverse();
  const content = edits.length
    ? createElement("ul", edits.map(renderEditRow))
    : createPlaceholder(
        "There are no edits yet.",
        "Corrections are listed here. They survive a rebuild.",
      );
  openDialog("Edits", content);
}
