// The saved chats, newest first.

import { ask } from "./dialog.js";
import { byId, fromTemplate, morphChildren } from "./dom.js";
import { get, remove } from "./server.js";

const PAGE_SIZE = 100;

/** A chat that is not stored yet has its character in the address instead. */
export function chatUrl(id, characterId) {
  const address = new URL(location);
  for (const [name, value] of [["chat", id], ["character", !id && characterId]]) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  return address.href;
}

function period(seconds) {
  const midnight = new Date().setHours(0, 0, 0, 0);
  const daysAgo = Math.ceil((midnight - seconds * 1000) / 86_400_000);
  if (daysAgo <= 0) return "Today";
  if (daysAgo === 1) return "Yesterday";
  return daysAgo <= 7 ? "Past week" : "Earlier";
}

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

export class ChatList {
  #element = byId("chat-list");
  #chats = [];
  #limit = PAGE_SIZE;
  #currentId = null;
  #onDeleted;

  constructor({ onOpen, onDeleted }) {
    this.#onDeleted = onDeleted;
    this.#element.addEventListener("click", (event) => {
      const { target } = event;
      const id = target.closest("li")?.dataset.id;
      if (target.matches(".delete")) {
        this.#confirmDeletion(id);
      } else if (target.matches(".more")) {
        this.#limit += PAGE_SIZE;
        this.refresh();
      } else if (target.matches("a") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
        event.preventDefault();
        onOpen(id);
      }
    });
  }

  async refresh() {
    this.#chats = await get("chats", { limit: this.#limit + 1 });
    this.#draw();
  }

  markCurrent(id) {
    this.#currentId = id;
    for (const entry of this.#element.querySelectorAll("li")) this.#mark(entry);
  }

  #mark(entry) {
    entry.querySelector("a").ariaCurrent = entry.dataset.id === this.#currentId ? "page" : null;
  }

  #draw() {
    const periods = Map.groupBy(this.#chats.slice(0, this.#limit), (c) => period(c.updated_at));
    const nodes = [...periods].flatMap(([heading, chats]) => {
      const list = make("ul");
      list.append(...chats.map((chat) => this.#entry(chat)));
      return [make("h2", { textContent: heading }), list];
    });
    if (nodes.length === 0) {
      nodes.push(make("p", { className: "hint", textContent: "Your chats will be kept here." }));
    } else if (this.#chats.length > this.#limit) {
      nodes.push(make("button", { className: "link more", textContent: "Show older chats" }));
    }
    morphChildren(this.#element, nodes);
  }

  #entry({ id, title }) {
    const entry = fromTemplate("chat-entry");
    entry.dataset.id = id;
    Object.assign(entry.querySelector("a"), { href: chatUrl(id), textContent: title, title });
    entry.querySelector("button").ariaLabel = `Delete “${title}”`;
    this.#mark(entry);
    return entry;
  }

  #confirmDeletion(id) {
    const { title } = this.#chats.find((chat) => chat.id === id);
    ask({
      title: "Delete this chat?",
      explanation: `“${title}” will be gone for good.`,
      action: "Delete",
      onConfirm: async () => {
        await remove(`chats/${id}`);
        this.#onDeleted(id);
        await this.refresh();
      },
    });
  }
}
