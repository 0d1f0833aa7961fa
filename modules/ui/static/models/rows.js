// What the lists on the Models and Settings pages are made of.

import { button, make } from "../dom.js";
import { openMenu } from "../menu.js";

const VERDICTS = { fits: "Fits", spills: "Too large for the GPU alone, so slow", "too large": "Does not fit" };

export const ENGINES = { inglenook: "Inglenook", "llama.cpp": "llama.cpp" };

export const bytes = (size) => (size >= 1e9 ? `${(size / 1e9).toFixed(1)}\u00a0GB` : `${Math.max(Math.round(size / 1e6), 1)}\u00a0MB`);

export const hint = (...facts) => make("span", { className: "hint" }, facts.filter(Boolean).join(" · "));

export function fitLine({ verdict, needed, neededAtLoad, details }, inFull = false) {
  const grows = neededAtLoad < 0.8 * needed;
  const size = grows ? `${bytes(neededAtLoad)} at first, and ${bytes(needed)} with a full context` : bytes(needed);
  const text = `${VERDICTS[verdict]}. Needs about ${inFull ? `${details}.` : size}`;
  const line = make("span", { className: "fit", title: inFull ? "" : `${details}.` }, text);
  line.dataset.verdict = verdict;
  return line;
}

export const action = (label, subject, onclick) =>
  Object.assign(button("button", label, onclick), { ariaLabel: `${label} ${subject}` });

export function more(subject, items) {
  const anchor = button("icon more", "", () => openMenu(anchor, items.filter(Boolean)));
  return Object.assign(anchor, { ariaLabel: `Options for “${subject}”`, ariaHasPopup: "menu" });
}

export const row = (about, ...buttons) =>
  make("li", {}, make("div", { className: "about" }, about), make("div", { className: "buttons" }, buttons));

/** A row whose buttons are the same keeps them, and so the focus and a click that has begun. */
export function drawRows(list, rows) {
  rows.forEach((wanted, index) => {
    const present = list.children[index];
    const labels = (each) => [each.dataset.key, ...[...each.lastChild.children].map(({ ariaLabel }) => ariaLabel)].join();
    if (!present) list.append(wanted);
    else if (labels(present) !== labels(wanted)) present.replaceWith(wanted);
    else if (!present.firstChild.isEqualNode(wanted.firstChild)) present.firstChild.replaceWith(wanted.firstChild);
  });
  while (list.children.length > rows.length) list.lastChild.remove();
}
