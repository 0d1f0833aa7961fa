// A place where two models disagree, with each model's tokens in the token inspector.

import { showSheet } from "../dialog.js";
import { make } from "../dom.js";
import { modelLabel } from "../model-labels.js";
import { alternative, inspector } from "../sampling/inspector.js";
import { get } from "../server.js";

const HELP =
  "A stronger tint means a lower probability. Choose a token to see its alternatives. ✓ marks the one that the text has.";

/** One model's tokens, and below them its likeliest ones in place of the selected token. */
function excerptView(excerpt, title, onSelect) {
  const choices = make("div", { className: "alternatives", role: "status" });
  const tokens = inspector(excerpt, { onSelect });
  const select = (position) => {
    for (const [index, token] of tokens.querySelectorAll("[role=option]").entries()) {
      token.ariaSelected = index === position;
    }
    const options = excerpt.tokens[position][1];
    const ranked = options.toSorted(([, , a], [, , b]) => b - a);
    choices.replaceChildren(...ranked.map((option) => alternative(option, option === options[0])));
  };
  select(excerpt.selected);
  return { element: make("section", {}, make("h3", {}, title), tokens, choices), select };
}

export async function showDisagreement({ id, index }) {
  const place = await get(`evaluations/${encodeURIComponent(id)}/disagreements/${index}`);
  const hasSameTokens = place.divergence !== null;
  const titles = [
    `${modelLabel(place.reference.model)} (reference)`,
    modelLabel(place.other.model),
  ];
  const views = [place.reference, place.other].map((excerpt, own) =>
    excerptView(excerpt, titles[own], (position) => {
      for (const view of hasSameTokens ? views : [views[own]]) view.select(position);
    }),
  );
  showSheet(
    place.size,
    make("div", { className: "disagreement" }, ...views.map((view) => view.element)),
    make("p", { className: "hint" }, HELP),
  );
}
