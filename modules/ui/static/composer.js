// The message box. A draft is kept for each chat until the server has accepted it.

import { byId, count, growWithText, isPlainEnter, showText } from "./dom.js";
import { recall, remember } from "./memory.js";

const STILL_REPLYING = "Wait for the reply to end, or stop it with Escape.";

export class Composer {
  #box = byId("composer").querySelector("textarea");
  #draftKey = null;
  #sending = false;
  #replying = false;

  /** `onSend` gets the text, and a function to call once the server has stored it. */
  constructor({ onSend, onStop }) {
    this.#box.addEventListener("input", () => this.#edited());
    this.#box.addEventListener("keydown", (event) => {
      if (!isPlainEnter(event)) return;
      event.preventDefault();
      this.#submit(onSend);
    });
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit(onSend);
    });
    // Send and Stop take each other's place, so a double click would press both.
    const ignoreRepeat = (event) => {
      if (event.detail < 2 || !event.target.matches("button")) return;
      event.preventDefault();
      event.stopPropagation();
    };
    byId("composer").addEventListener("click", ignoreRepeat, { capture: true });
    byId("stop").addEventListener("click", () => {
      onStop();
      this.focus();
    });
    addEventListener("resize", () => growWithText(this.#box));
  }

  /** With `keepText`, what is in the box moves along to that chat. */
  useDraftOf(chatId, { keepText = false } = {}) {
    const key = `draft.${chatId ?? "new"}`;
    if (key === this.#draftKey) return;
    if (keepText) remember(this.#draftKey, null);
    else if (this.#draftKey) this.#box.value = recall(key) ?? "";
    else this.#box.value = (recall(key) ?? "") + this.#box.value; // typed while the page loaded
    this.#draftKey = key;
    this.#edited();
  }

  /** Bring along the draft of a chat that no longer exists. */
  rescueDraftOf(chatId) {
    const drafts = [this.#box.value, recall(`draft.${chatId}`)];
    this.#box.value = drafts.filter(Boolean).join("\n\n");
    this.#edited();
    remember(`draft.${chatId}`, null);
  }

  focus() {
    // On a touch screen this would raise the keyboard over the reply.
    if (matchMedia("(pointer: coarse)").matches) return;
    this.#box.focus();
  }

  setReplying(replying) {
    this.#replying = replying;
    if (!replying) this.withdrawProblem(STILL_REPLYING);
    byId("send").hidden = replying;
    byId("stop").hidden = !replying;
  }

  showProblem(text) {
    showText(byId("composer-problem"), text);
  }

  withdrawProblem(text) {
    if (byId("composer-problem").textContent === text) this.showProblem("");
  }

  showContext(used, length) {
    const [meter, label] = byId("context").children;
    byId("context").style.visibility = length ? "" : "hidden";
    if (!length) return;
    Object.assign(meter, { max: length, value: used });
    label.textContent = `context ${count(used)} of ${count(length)}`;
  }

  #edited() {
    if (this.#draftKey) remember(this.#draftKey, this.#box.value || null);
    byId("send").classList.toggle("idle", !this.#box.value.trim());
    growWithText(this.#box);
  }

  async #submit(onSend) {
    const [text, key] = [this.#box.value, this.#draftKey];
    if (this.#sending || !text.trim()) return;
    if (this.#replying) return this.showProblem(STILL_REPLYING);
    this.#sending = true;
    this.showProblem("");
    try {
      await onSend(text, () => this.#forget(text, key));
      this.focus();
    } catch (error) {
      this.showProblem(error.message);
    } finally {
      this.#sending = false;
    }
  }

  /** Drop the text that was sent, but not what was typed since. */
  #forget(sent, key) {
    const without = (draft) => (draft.startsWith(sent) ? draft.slice(sent.length) : draft);
    if (key === this.#draftKey) {
      this.#box.value = without(this.#box.value);
      this.#edited();
    } else {
      remember(key, without(recall(key) ?? "") || null);
    }
  }
}
