// View the prompt: what the model would be given for the next reply.

import { showSheet } from "./dialog.js";
import { button, copyText, count, make, plural } from "./dom.js";
import { facts } from "./sheets.js";

function loreLine({ book, title, key, tokens, included }) {
  const reason = key ? `found “${key}”` : "always on";
  const fate = included
    ? plural(tokens, "token")
    : `left out: its ${count(tokens)} tokens are over the budget`;
  const about = make(
    "span",
    { className: "hint" },
    [book, reason, fate].filter(Boolean).join(" · "),
  );
  return make("li", {}, make(included ? "strong" : "s", {}, title), " ", about);
}

export function showPrompt({
  text,
  tokens,
  isEstimate,
  format,
  stops,
  droppedMessages,
  droppedExamples,
  remark,
  lore,
}) {
  const dropped = [
    droppedExamples && "the example dialogue",
    droppedMessages && `the oldest ${plural(droppedMessages, "message")}`,
  ];
  const copy = button("icon copy", "", () => copyText(text, copy));
  showSheet(
    "The next prompt",
    facts([
      ["Length", `${isEstimate ? "About " : ""}${plural(tokens, "token")}`],
      ["Format", format],
      ["Stop strings", stops.map((stop) => JSON.stringify(stop)).join("  ")],
      ["Left out to fit", dropped.filter(Boolean).join(" and ")],
      ["Note", remark],
    ]),
    lore.length > 0 && make("h3", {}, "Triggered lorebook entries"),
    lore.length > 0 && make("ul", { className: "lore" }, lore.map(loreLine)),
    make(
      "div",
      { className: "prompt-text" },
      Object.assign(copy, { ariaLabel: "Copy the prompt", title: "Copy" }),
      make("pre", { tabIndex: 0, dir: "auto" }, text),
    ),
  );
}
