// Tells the versions of a document apart, and offers to replace one with another.

import { make } from "../dom.js";
import { action, row } from "../models/rows.js";
import { post } from "../server.js";

export function addedOn(seconds) {
  return `Added ${new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`;
}

/** The row of an upload whose name is taken. `attempt` gets the request that a choice makes. */
export function revisionRow({ id, name }, attempt) {
  const accept = (replaces) => attempt(post(`documents/${id}/accept`, { replaces }));
  const question =
    "Not added yet: this collection has a file of that name with other text. Replace it with this one?";
  const replace = action("Replace", name, () => accept(true));
  replace.classList.add("primary");
  const element = row(
    [make("span", {}, name), make("span", { role: "status" }, question)],
    replace,
    action("Keep both", name, () => accept(false)),
    action("Discard", name, () => attempt(post(`documents/${id}/cancel`))),
  );
  element.dataset.key = id;
  return element;
}
