// The sources of a reply that are passages of earlier messages. They share one chip.

import { href } from "./address.js";
import { showSheet } from "./dialog.js";
import { make, plural } from "./dom.js";
import { get } from "./server.js";

const ANONYMOUS = "User";
const GONE = "This message has since been edited or deleted.";

const speakerOf = ({ name }) => (name === ANONYMOUS ? "You" : name);

export function recalledChip(sources) {
  const speakers = [...new Set(sources.map(speakerOf))].join(", ");
  const label = [
    plural(sources.length, "earlier message"),
    make("span", { className: "hint" }, speakers),
  ];
  return make(
    "button",
    { type: "button", className: "chip", onclick: () => showPassages(sources) },
    label,
  );
}

async function showPassages(sources) {
  const [{ chat, reply }] = sources;
  const footers = sources.map(() => make("p", { className: "hint" }, "\u00a0"));
  const sections = sources.map((source, index) => {
    const passage = make("p", { className: "passage", dir: "auto" }, source.text);
    return make(
      "section",
      { className: "recalled" },
      make("h3", {}, speakerOf(source)),
      passage,
      footers[index],
    );
  });
  showSheet("Recalled from earlier in this chat", ...sections);
  try {
    const ids = await get(`chats/${chat}/messages/${reply}/recalled`);
    for (const [index, source] of sources.entries()) {
      const message = ids[source.message_digest];
      const link = make(
        "a",
        { className: "link", href: href({ chat, message }) },
        "Show the message",
      );
      footers[index].replaceChildren(message ? link : GONE);
    }
  } catch (error) {
    for (const footer of footers) footer.textContent = error.message;
  }
}
