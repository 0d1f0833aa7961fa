// Asks the model to read the open chat and its draft, so that Send has little left to read.

import { post } from "./server.js";

// Someone who clicks through chats, or is in the middle of a word, does not stay this long.
const PAUSE_MS = 800;

export class ReadAhead {
  #page;
  #timer = null;
  #running = null;
  #lastAsked = null;
  #isOutdated = false;

  /** `page` has a `chart`, and a `view` that may have a `nextPrompt`. */
  constructor(page) {
    this.#page = page;
  }

  /** Call this whenever the next prompt may have changed. */
  follow() {
    // A request for the same place goes on, since a longer draft only adds to what it reads.
    const place = JSON.stringify(this.#page.view.nextPrompt?.place);
    if (this.#running && this.#running.place !== place) this.#running.asking.abort();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#ask(), PAUSE_MS);
  }

  /** For a change that the request does not show, such as another model or summary. */
  askAgain() {
    this.#isOutdated = true;
    this.follow();
  }

  async #ask() {
    const body = this.#page.view.nextPrompt;
    const asked = JSON.stringify(body);
    const isNew = asked !== this.#lastAsked;
    if (!body || this.#running || document.hidden || !(isNew || this.#isOutdated)) return;
    const asking = new AbortController();
    this.#lastAsked = asked;
    this.#isOutdated = false;
    this.#running = { place: JSON.stringify(body.place), asking };
    // A draft that was left in the message box must not undo an idle unload.
    const request = { ...body, may_load: isNew };
    // Send would meet the same problem, and is the place to report it.
    const answer = await post("read-ahead", request, {}, asking.signal).catch(() => null);
    this.#running = null;
    if (asking.signal.aborted) this.#lastAsked = null;
    if (answer?.isRead) this.#page.chart.refresh();
    this.follow();
  }
}
