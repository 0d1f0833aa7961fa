// Chooses the token of a chat that the next-token chart is about.

/**
 * A selected token; or else the start of the reply to the draft, or of the last reply.
 * Returns a `title` and the `fields` of the request, or a `hint` if there is no such token.
 */
export function chartSubjectOf({ selected, draft, last }) {
  if (selected) return { title: `Token ${selected.position + 1} of the reply`, fields: selected };
  if (draft.images.length + draft.documents.length > 0) {
    return { hint: "Send the message to see the first token of its reply." };
  }
  if ((draft.text + draft.start).trim()) {
    return { title: "First token of the reply to your draft", fields: draft };
  }
  if (last?.role === "assistant" && last.parent) {
    return { title: "First token of the last reply", fields: { message_id: last.id } };
  }
  if (last && last.role !== "assistant") return { title: "First token of the reply", fields: {} };
  return { hint: "Type a message to see how the settings shape the first token of its reply." };
}
