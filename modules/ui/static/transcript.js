// The list of messages. It follows the newest text only while the reader is at the bottom.

import { byId } from "./dom.js";
import { MessageView } from "./message.js";

const NEAR_BOTTOM_PIXELS = 32;

export class Transcript {
  #list = byId("transcript");
  #scroller = byId("scroller");
  #views = new Map();
  #actions;
  #following = true;
  #lastScrollTop = 0;
  #contextStart = null;

  constructor(actions) {
    this.#actions = actions;
    this.#scroller.addEventListener("scroll", () => this.#scrolled());
    byId("jump").onclick = () => this.followNewest();
    const observer = new ResizeObserver(() => this.#keepUp());
    observer.observe(this.#list);
    observer.observe(this.#scroller);
  }

  get messages() {
    return [...this.#views.values()].map((view) => view.message);
  }

  view(id) {
    return this.#views.get(id);
  }

  /** Messages that are already on show keep their elements, and so any selection or open editor. */
  show(chatId, messages, characterName) {
    const focusedAction = this.#list.contains(document.activeElement)
      ? document.activeElement.dataset.action
      : null;
    const views = new Map(
      messages.map(({ id }) => [id, this.#views.get(id) ?? new MessageView(this.#actions)]),
    );
    for (const [id, view] of this.#views) if (!views.has(id)) view.element.remove();
    const added = [...views.values()].filter((view) => !view.element.isConnected);
    for (const message of messages) views.get(message.id).show({ chatId, ...message }, characterName);
    this.#list.append(...added.map((view) => view.element));
    this.#views = views;
    byId("welcome").hidden = messages.length > 0;

    // Stepping through versions replaces the button that was pressed.
    if (focusedAction && document.activeElement === document.body) {
      const arrows = added[0]?.element.querySelector(".versions");
      const same = arrows?.querySelector(`[data-action=${focusedAction}]:enabled`);
      (same ?? arrows?.querySelector(":enabled"))?.focus({ preventScroll: true });
    }
  }

  markContextStart(id) {
    const view = this.#views.get(id) ?? null;
    if (view === this.#contextStart) return;
    this.#contextStart?.markContextStart(false);
    this.#contextStart = view;
    view?.markContextStart(true);
  }

  followNewest() {
    this.#following = true;
    this.#keepUp();
  }

  #keepUp() {
    if (this.#following) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#scrolled();
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const gap = scrollHeight - scrollTop - clientHeight;
    if (scrollTop < this.#lastScrollTop && gap > 1) this.#following = false;
    else if (scrollTop !== this.#lastScrollTop && gap < NEAR_BOTTOM_PIXELS) this.#following = true;
    this.#lastScrollTop = scrollTop;
    byId("jump").hidden = this.#following || gap < NEAR_BOTTOM_PIXELS;
  }
}
