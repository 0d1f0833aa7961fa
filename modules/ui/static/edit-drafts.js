// Edits of messages that have not been saved. Each has its `text`, and the text it is `basedOn`.

import { adoptDrafts, ownDrafts } from "./drafts.js";

const prefixOf = (chatId) => `edit.${chatId}.`;

export function editOf({ chatId, id }) {
  const edit = ownDrafts.get(prefixOf(chatId) + id);
  // Release 0.1.0 stored the text alone.
  return typeof edit === "string" ? { text: edit } : edit;
}

/** Null forgets. */
export function keepEdit({ chatId, id }, edit) {
  ownDrafts.set(prefixOf(chatId) + id, edit);
}

/** Returns a chat's edits, with those that closed tabs have left. Each also has its `message`. */
export function adoptEdits(chatId) {
  return adoptDrafts(prefixOf(chatId)).map((id) => {
    const message = { chatId, id: Number(id) };
    return { message, ...editOf(message) };
  });
}
