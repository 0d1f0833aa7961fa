// A chat's unsaved edit of its summary: its `text`, its `messageId`, and the `revision` it began at.

import { adoptDraft, draftNamesAfter, ownDrafts } from "../drafts.js";

const nameOf = (chatId) => `summary.${chatId}`;

export const draftOf = (chatId) => adoptDraft(nameOf(chatId));

export const chatsWithSummaryDrafts = () =>
  draftNamesAfter(nameOf("")).filter((id) => !id.startsWith("temporary"));

/** Null forgets. */
export const keepDraft = (chatId, draft) => ownDrafts.set(nameOf(chatId), draft);

/** Forgets the draft of a chat that is gone, and returns it. */
export function takeDraft(chatId) {
  const draft = draftOf(chatId);
  keepDraft(chatId, null);
  return draft;
}

/** A temporary chat that is kept gets a new id, and so do its messages. */
export function moveSummaryDraft(fromId, toId) {
  const draft = takeDraft(fromId);
  if (draft) keepDraft(toId, { ...draft, messageId: null });
}
