// What there is to read about a reply.

import { showSheet } from "./dialog.js";
import { count, make, plural } from "./dom.js";

const seconds = (value) => value != null && `${value.toFixed(value < 10 ? 2 : 1)} s`;

export const speed = (rate) => rate && `${rate.toFixed(rate < 100 ? 1 : 0)} tok/s`;

export function facts(rows) {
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
