// What there is to read about a reply, and about the next prompt.

import { showSheet } from "./dialog.js";
import { button, copyText, count, make, plural } from "./dom.js";

const seconds = (value) => value != null && `${value.toFixed(value < 10 ? 2 : 1)} s`;

export const speed = (rate) => rate && `${rate.toFixed(rate < 100 ? 1 : 0)} tok/s`;

function facts(rows) {
  const known = rows.filter(([, value]) => value || value === 0);
  const cells = known.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, `${value}`)]);
  return make("dl", { className: "facts" }, cells);
}

export function showReplyDetails({ createdAt, details }, { params, neutral }) {
  const { prompt_tokens: prompt, cached_tokens: cached, completion_tokens: written } = details;
  // The everyday ones, and any other that was in use.
  const settings = Object.entries(details.sampling ?? {}).filter(
    ([name, value]) => !params[name]?.group || value !== neutral[name],
  );
  showSheet(
    "How this reply was made",
    facts([
      ["Model", details.model],
      ["Written", new Date(createdAt * 1000).toLocaleString()],
      ["Format", details.format],
      ["Prompt", prompt > 0 && `${plural(prompt, "token")}, ${count(cached)} from the cache`],
      ["Reply", written > 0 && plural(written, "token")],
      ["Time to first token", seconds(details.first_token_seconds)],
      ["Total time", seconds(details.seconds)],
      ["Speed", speed(details.tokens_per_second)],
    ]),
    facts([
      ["Preset", details.preset],
      ...settings.map(([name, value]) => [params[name]?.label ?? name, `${value}`.replaceAll("\n", ", ")]),
    ]),
  );
}

function loreLine({ book, title, key, tokens, included }) {
  const reason = key ? `found “${key}”` : "always on";
  const fate = included ? plural(tokens, "token") : `left out: its ${count(tokens)} tokens are over the budget`;
  const about = make("span", { className: "hint" }, [book, reason, fate].filter(Boolean).join(" · "));
  return make("li", {}, make(included ? "strong" : "s", {}, title), " ", about);
}

export function showPrompt({ text, tokens, isEstimate, format, stops, droppedMessages, droppedExamples, remark, lore }) {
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
