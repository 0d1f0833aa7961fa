// The saved chats and notebooks, newest first; or what a search finds in them.

import { href, placeOf } from "./address.js";
import { openChatMenu } from "./chat-menu.js";
import { byId, isPlainEnter, make, morphChildren } from "./dom.js";
import { get } from "./server.js";
import { toastError } from "./toast.js";

const PAGE_SIZE = 100;
const HITS_AT_A_TIME = 30;

function heading({ temporary, pinned, updated_at: seconds }) {
  if (temporary) return "Temporary";
  if (pinned) return "Pinned";
  const midnight = new Date().setHours(0, 0, 0, 0);
  const daysAgo = Math.ceil((midnight - seconds * 1000) / 86_400_000);
  if (daysAgo <= 0) return "Today";
  if (daysAgo === 1) return "Yesterday";
  return daysAgo <= 7 ? "Past week" : "Earlier";
}

export class ChatList {
  #element = byId("chat-list");
  #search = byId("search");
  #entries = [];
  #pages = 1;
  #requests = 0;
  #currentId = null;

  /** `onChanged(id, isDeleted)` follows a change that was made through an entry's menu. */
  constructor(onChanged) {
    this.#element.addEventListener("click", ({ target }) => {
      if (target.matches(".icon.more")) {
        const chat = this.#entries.find(({ id }) => id === target.closest("li").dataset.id);
        openChatMenu(target, chat, onChanged);
      } else if (target.matches(".older")) {
        this.#pages++;
        this.refresh().catch(toastError);
      }
    });
    this.#search.oninput = () => {
      this.#pages = 1;
      this.#element.scrollTop = 0;
      this.refresh().catch(toastError);
    };
    this.#search.onkeydown = (event) => {
      if (isPlainEnter(event)) this.#element.querySelector("a")?.click();
    };
  }

  async refresh() {
    const [text, request] = [this.#search.value.trim(), ++this.#requests];
    const limit = this.#pages * (text ? HITS_AT_A_TIME : PAGE_SIZE);
    const entries = await get(text ? "chats/search" : "chats", { text, limit: limit + 1 });
    if (request !== this.#requests) return;
    this.#entries = entries.slice(0, limit);
    const groups = Map.groupBy(this.#entries, text ? () => "Found" : heading);
    const nodes = [...groups].flatMap(([name, chats]) => [
      make("h2", {}, name),
      make("ul", {}, chats.map((chat) => this.#entry(chat))),
    ]);
    if (nodes.length === 0) {
      const hint = text ? "No chat has those words." : "Your chats will be kept here.";
      nodes.push(make("p", { className: "hint" }, hint));
    } else if (entries.length > limit) {
      nodes.push(make("button", { className: "link older" }, "Show older chats"));
    }
    morphChildren(this.#element, nodes);
  }

  /** The words that a search found in this message, as they are written there. */
  wordsFoundIn(chatId, messageId) {
    return this.#entries.find((hit) => hit.id === chatId && hit.message === messageId)?.excerpt.match;
  }

  markCurrent(id) {
    this.#currentId = id;
    for (const entry of this.#element.querySelectorAll("li")) this.#mark(entry);
  }

  #mark(entry) {
    entry.querySelector("a").ariaCurrent = entry.dataset.id === this.#currentId ? "page" : null;
  }

  #entry(chat) {
    const { id, kind, title, message, excerpt } = chat;
    const found = excerpt && [excerpt.before, make("mark", {}, excerpt.match), excerpt.after];
    const link = make(
      "a",
      { href: href({ ...placeOf(chat), message }), title },
      make("span", { className: kind === "notebook" ? "title notebook" : "title" }, title),
      found && make("span", { className: "excerpt" }, found),
    );
    const menu = { className: "icon more", ariaLabel: `Options for “${title}”`, ariaHasPopup: "menu" };
    const entry = make("li", {}, link, make("button", menu));
    entry.dataset.id = id;
    this.#mark(entry);
    return entry;
  }
}
