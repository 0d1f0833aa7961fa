// The checkbox beside a draft's documents. Its state is kept on them, so it goes where they go.

import { make } from "../dom.js";

const HELP = "The model reads every part and takes notes. That is slower than a search.";

export const readsAll = (items) => items.some((item) => item.readsAll);

/** Returns a list item, or null if the documents are sure to fit. `onChange` gets the new items. */
export function readAllChoice(items, contextLength, onChange) {
  const characters = items.reduce((sum, item) => sum + (item.characters ?? 0), 0);
  if (characters <= contextLength / 2 && !readsAll(items)) return null;
  const box = make("input", { type: "checkbox", checked: readsAll(items) });
  box.ariaLabel = "Read all of it";
  box.onchange = () => {
    onChange(items.map((item) => (item.id ? { ...item, readsAll: box.checked } : item)));
  };
  return make("li", { className: "read-all" }, make("label", { title: HELP }, box, box.ariaLabel));
}
