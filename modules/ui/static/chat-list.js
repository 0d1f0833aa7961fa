// The saved chats and notebooks, newest first; or what a search finds in them.

import { href, placeOf } from "./address.js";
import { openChatMenu } from "./chat-menu.js";
import { byId, isPlainEnter, make, morphChildren } from "./dom.js";
import { get } from "./server.js";
import { toastError } from "./toast.js";

const PAGE_SIZE = 100;
const FOUND_CHATS_AT_A_TIME = 20;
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

function moreHitsEntry({ id, title }) {
  const label = "More matches";
  const entry = make("li", {}, make("button", { className: "link more-hits", ariaLabel: `${label} in “${title}”` }, label));
  entry.dataset.id = id;
  return entry;
}

export class ChatList {
  #element = byId("chat-list");
  #search = byId("search");
  #entries = [];
  #pages = 1;
  // By chat: how many of its hits were asked for.
  #hitLimits = new Map();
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
      } else if (target.matches(".more-hits")) {
        this.#showMoreHits(target.closest("li").dataset.id).catch(toastError);
      }
    });
    this.#search.oninput = () => {
      this.#pages = 1;
      this.#hitLimits.clear();
      this.#element.scrollTop = 0;
      this.refresh().catch(toastError);
    };
    this.#search.onkeydown = (event) => {
      if (isPlainEnter(event)) this.#element.querySelector("a")?.click();
    };
  }

  async refresh() {
    const [text, request] = [this.#search.value.trim(), ++this.#requests];
    const limit = this.#pages * (text ? FOUND_CHATS_AT_A_TIME : PAGE_SIZE);
    const entries = await get(text ? "chats/search" : "chats", { text, limit: limit + 1 });
    const byChat = [...Map.groupBy(entries, ({ id }) => id)];
    const withMoreHits = ([id, first]) =>
      this.#hitLimits.has(id) ? get(`chats/${id}/search`, { text, limit: this.#hitLimits.get(id) }) : first;
    const shown = await Promise.all(byChat.slice(0, limit).map(withMoreHits));
    if (request !== this.#requests) return;
    this.#entries = shown.flat();
    const groups = Map.groupBy(this.#entries, text ? () => "Found" : heading);
    const nodes = [...groups].flatMap(([name, chats]) => [
      make("h2", {}, name),
      make("ul", {}, chats.flatMap((chat) => [this.#entry(chat), chat.hasMore && moreHitsEntry(chat)])),
    ]);
    if (nodes.length === 0) {
      const hint = text ? "No chat has those words." : "Your chats will be kept here.";
      nodes.push(make("p", { className: "hint" }, hint));
    } else if (byChat.length > limit) {
      nodes.push(make("button", { className: "link older" }, "Show older chats"));
    }
    // An entry that is renamed or pinned is drawn anew, and its menu's button keeps the focus.
    const focused = this.#element.querySelector("li:has(.icon.more:focus)")?.dataset.id;
    morphChildren(this.#element, nodes);
    if (focused && !this.#element.contains(document.activeElement)) {
      this.#element.querySelector(`li[data-id="${focused}"] .icon.more`)?.focus();
    }
  }

  async #showMoreHits(id) {
    const hitsOf = () => this.#element.querySelectorAll(`li[data-id="${id}"] a`);
    const count = hitsOf().length;
    this.#hitLimits.set(id, count + HITS_AT_A_TIME);
    await this.refresh();
    hitsOf()[count]?.focus();
  }

  /** The words that a search found in this message, as they are written there. */
  wordsFoundIn(chatId, messageId) {
    return this.#entries.find((hit) => hit.id === chatId && hit.message === messageId)?.excerpt.match;
  }

  markCurrent(id) {
    this.#currentId = id;
    for (const entry of this.#element.querySelectorAll("li:has(a)")) this.#mark(entry);
  }

  #mark(entry) {
    entry.querySelector("a").ariaCurrent = entry.dataset.id === this.#currentId ? "page" : null;
  }

  #entry(chat) {
    const { id, kind, title, message, excerpt, selection } = chat;
    const found = excerpt && [excerpt.before, make("mark", {}, excerpt.match), excerpt.after];
    const link = make(
      "a",
      { href: href({ ...placeOf(chat), message, at: selection?.join("-") }), title },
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
