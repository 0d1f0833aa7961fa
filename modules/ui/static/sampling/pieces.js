// Tokens and their odds, as people read them.

import { make } from "../dom.js";

const SIGNS = { " ": " ", "\n": "↵", "\t": "⇥", "\r": "␍" };

/** White space is drawn, because it is often all that tells two tokens apart. */
export function piece(text) {
  const parts = text.split(/([ \n\t\r])/).map((part) => (Object.hasOwn(SIGNS, part) ? make("i", { className: part === " " ? "space" : "" }, SIGNS[part]) : part));
  return make("span", { className: "piece", title: JSON.stringify(text) }, text ? parts : make("i", {}, "(empty)"));
}

export function percent(odds) {
  if (odds < 0.001) return odds ? "<0.1%" : "0%";
  if (odds > 0.999 && odds < 1) return ">99.9%";
  return `${(odds * 100).toFixed(odds < 0.1 || (odds > 0.99 && odds < 1) ? 1 : 0)}%`;
}
