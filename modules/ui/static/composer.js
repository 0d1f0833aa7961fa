// The message box. A draft is kept for each chat until the server has accepted it.

import { byId, count, growWithText, isPlainEnter, showText } from "./dom.js";
import { recall, remember } from "./memory.js";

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

  focus() {
    // On a touch screen this would raise the keyboard over the reply.
    if (matchMedia("(pointer: coarse)").matches) return;
    this.#box.focus();
  }

  setReplying(replying) {
    this.#replying = replying;
    byId("send").hidden = replying;
    byId("stop").hidden = !replying;
  }

  showProblem(text) {
    showText(byId("composer-problem"), text);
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
    if (this.#sending || this.#replying || !text.trim()) return;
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
