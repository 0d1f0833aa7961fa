// The message box. A draft is kept for each chat until the server has accepted it.

import { Attachments } from "./attachments.js";
import { byId, count, growWithText, isPlainEnter, showText } from "./dom.js";
import { recall, remember } from "./memory.js";
import { openMenu } from "./menu.js";

const STILL_REPLYING = "Wait for the reply to end, or stop it with Escape.";
const NOT_KEPT = "These images are too large for the browser to keep, so send them before you reload.";
const STILL_INDEXING = "Wait until the files are read, or remove them.";
const PAUSE_MS = 600;

export class Composer {
  #box = byId("composer").querySelector("textarea");
  #start = byId("reply-start").querySelector("input");
  #attachments = new Attachments({ changed: () => this.#setAttached(this.#attachments.items), problem: (text) => this.showProblem(text) });
  #draftKey = null;
  #pauseTimer = null;
  #sending = false;
  #replying = false;
  // While the model writes the draft, this stops it.
  #writing = null;

  /**
   * `actions` has `send(draft, onStored)`, `insert(draft, onStored)`, `impersonate(text, signal)`,
   * `viewPrompt()`, `stop()`, and `paused()` for when typing has paused.
   */
  constructor(actions) {
    const send = () => this.#attachments.settled.then(() => this.#isEmpty || this.#submit(actions.send));
    const insert = (role) => () => this.#submit(actions.insert, { role, start: "" });
    for (const field of [this.#box, this.#start]) {
      field.addEventListener("input", () => {
        this.#edited();
        clearTimeout(this.#pauseTimer);
        this.#pauseTimer = setTimeout(actions.paused, PAUSE_MS);
      });
      field.addEventListener("keydown", (event) => {
        if (!isPlainEnter(event)) return;
        event.preventDefault();
        send();
      });
    }
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      send();
    });
    byId("composer-menu").onclick = ({ target }) =>
      openMenu(target, [
        ["Start the reply with…", () => this.#offerStart()],
        ["Write my message for me", () => this.#impersonate(actions.impersonate)],
        ["Let the model speak next", () => this.#submit(actions.send, { text: "", images: [], documents: [] })],
        null,
        ["Add as my message, with no reply", insert("user")],
        ["Add as the model's message", insert("assistant")],
        ["Add as a note to the model", insert("system")],
        null,
        ["View the prompt", actions.viewPrompt],
      ]);
    byId("reply-start").querySelector("button").onclick = () => {
      this.#setStart("");
      this.focus();
    };
    byId("stop").addEventListener("click", () => {
      actions.stop();
      this.focus();
    });
    addEventListener("resize", () => growWithText(this.#box));
  }

  get draft() {
    return { text: this.#box.value, start: this.#start.value, ...this.#attachments.fields };
  }

  set canSee(value) {
    this.#attachments.canSee = value;
  }

  /** With `keepText`, what is in the box moves along to that chat. */
  useDraftOf(chatId, { keepText = false } = {}) {
    const key = `draft.${chatId}`;
    if (key === this.#draftKey) return;
    this.stopWriting();
    const [previous, typedWhileLoading] = [this.#draftKey, this.#draftKey ? "" : this.#box.value];
    this.#draftKey = key;
    this.#attachments.isTemporary = chatId.startsWith("temporary");
    if (keepText) for (const old of [previous, `${previous}.start`, `${previous}.attached`]) remember(old, null);
    else this.#box.value = (recall(key) ?? "") + typedWhileLoading;
    this.#setStart(keepText ? this.#start.value : (recall(`${key}.start`) ?? ""));
    this.#setAttached(keepText ? this.#attachments.items : (recall(`${key}.attached`) ?? []));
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
    byId("send").hidden = this.#isBusy;
    byId("stop").hidden = !this.#isBusy;
  }

  /** Returns whether the model was writing the draft. */
  stopWriting() {
    this.#writing?.abort();
    return this.#writing !== null;
  }

  showProblem(text) {
    showText(byId("composer-problem"), text);
  }

  withdrawProblem(text) {
    if (byId("composer-problem").textContent === text) this.showProblem("");
  }

  showContext(used, length, isEstimate) {
    const [meter, label] = byId("context").children;
    byId("context").style.visibility = length ? "" : "hidden";
    if (!length) return;
    Object.assign(meter, { max: length, value: used });
    label.textContent = `context ${isEstimate ? "about " : ""}${count(used)} of ${count(length)}`;
  }

  get #isBusy() {
    return this.#replying || this.#writing !== null;
  }

  get #isEmpty() {
    const { text, start } = this.draft;
    return !(text + start).trim() && this.#attachments.items.length === 0;
  }

  #setAttached(items) {
    this.#attachments.items = items;
    const isKept = !this.#draftKey || remember(`${this.#draftKey}.attached`, items.length > 0 ? items : null);
    if (isKept || items.length === 0) this.withdrawProblem(NOT_KEPT);
    else this.showProblem(NOT_KEPT);
    if (!this.#attachments.isIndexing) this.withdrawProblem(STILL_INDEXING);
    this.#edited();
  }

  #edited() {
    const { text, start } = this.draft;
    if (this.#draftKey) {
      remember(this.#draftKey, text || null);
      remember(`${this.#draftKey}.start`, start || null);
    }
    byId("send").classList.toggle("idle", this.#isEmpty);
    growWithText(this.#box);
  }

  #offerStart() {
    byId("reply-start").hidden = false;
    this.#start.focus();
  }

  #setStart(text) {
    this.#start.value = text;
    byId("reply-start").hidden = !text;
    this.#edited();
  }

  async #submit(action, changes) {
    const [draft, key] = [{ ...this.draft, ...changes }, this.#draftKey];
    if (this.#sending) return;
    if (this.#isBusy) return this.showProblem(STILL_REPLYING);
    if (this.#attachments.isIndexing) return this.showProblem(STILL_INDEXING);
    this.#sending = true;
    this.showProblem("");
    try {
      await action(draft, () => this.#forget(draft, key));
      this.focus();
    } catch (error) {
      this.showProblem(error.message);
    } finally {
      this.#sending = false;
    }
  }

  /** The model goes on from whatever is typed already. */
  async #impersonate(write) {
    if (this.#isBusy) return this.showProblem(STILL_REPLYING);
    const { signal } = (this.#writing = new AbortController());
    const setWriting = (isWriting) => {
      this.#box.readOnly = isWriting;
      this.#box.placeholder = isWriting ? "Writing for you…" : "Message";
      this.setReplying(this.#replying);
    };
    setWriting(true);
    this.showProblem("");
    this.#box.value = this.#box.value.replace(/ +$/, "");
    this.focus();
    try {
      for await (const { text } of write(this.#box.value, signal)) {
        if (signal.aborted) break;
        this.#box.value = (this.#box.value + text).trimStart();
        this.#edited();
        this.#box.scrollTop = this.#box.scrollHeight;
      }
    } catch (error) {
      if (!signal.aborted) this.showProblem(error.message);
    } finally {
      this.#writing = null;
      setWriting(false);
    }
  }

  /** Drop the text that was sent, but not what was typed since. */
  #forget({ text: sent, start, images, documents }, key) {
    const wasSent = ({ url, id }) => images.includes(url) || documents.includes(id);
    const without = (draft) => (draft.startsWith(sent) ? draft.slice(sent.length) : draft);
    if (key === this.#draftKey) {
      this.#box.value = without(this.#box.value);
      this.#setStart(start ? "" : this.#start.value);
      this.#setAttached(this.#attachments.items.filter((item) => !wasSent(item)));
    } else {
      if (recall(`${key}.attached`)?.every(wasSent)) remember(`${key}.attached`, null);
      if (start) remember(`${key}.start`, null);
      remember(key, without(recall(key) ?? "") || null);
    }
  }
}
