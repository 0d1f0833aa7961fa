// The Documents page's offer of the search models, and their download. Both are for admins.

import { byId, describeProgress, make } from "../dom.js";
import { action, drawRows, hint, row } from "../models/rows.js";
import { get, post } from "../server.js";

const PATH = "documents/embedder";
const SUBJECT = "the download of the search models";
const POLL_MS = 500;
const RETRY_MS = 2000;

export class SearchModels {
  #notice = byId("embedder-notice");
  #offer = this.#notice.querySelector("button");
  #state = {};
  #requests = 0;
  #timer = null;
  #onArrived;
  #onProblem;

  constructor({ onArrived, onProblem }) {
    this.#onArrived = onArrived;
    this.#onProblem = onProblem;
    this.#offer.onclick = () => this.#act(PATH);
  }

  /** It goes on behind other pages too, so that documents are indexed once the models are here. */
  async refresh() {
    if (!document.body.hasAttribute("data-admin")) return;
    const number = ++this.#requests;
    const state = await get(PATH).catch(() => null);
    if (number !== this.#requests) return;
    const haveArrived = this.#state.hasSearchModels === false && state?.hasSearchModels;
    if (state) this.#state = state;
    clearTimeout(this.#timer);
    if (this.#state.progress) {
      this.#timer = setTimeout(() => this.refresh(), state ? POLL_MS : RETRY_MS);
    }
    if (state) this.#draw(state);
    else if (this.#state.progress) this.#draw(this.#state, "Not connected");
    if (haveArrived) this.#onArrived();
  }

  async #act(path) {
    this.#onProblem("");
    await post(path).catch((error) => this.#onProblem(error.message));
    await this.refresh();
  }

  #draw(state, note = state.isStopping && "Stopping…") {
    const hasRow = !state.hasSearchModels && Boolean(state.progress || state.error);
    this.#notice.hidden = state.hasSearchModels;
    this.#offer.hidden = hasRow;
    byId("keywords-only").hidden = state.hasEmbedder;
    drawRows(byId("embedder-download"), hasRow ? [this.#row(state, note)] : []);
  }

  #row({ progress, timeLeft, error }, note) {
    const title = make("strong", {}, "Search models");
    if (!progress) {
      const fault = make("span", { className: "fault", role: "alert" }, error);
      const retry = action("Retry", SUBJECT, () => this.#act(PATH));
      return row([title, fault], retry);
    }
    const value = progress.fraction ?? 0;
    const bar = make("progress", { value, ariaLabel: "Download of the search models" });
    const facts = note
      ? [note]
      : [describeProgress(progress), timeLeft && `about ${timeLeft} left`];
    const cancel = action("Cancel", SUBJECT, () => this.#act(`${PATH}/cancel`));
    return row([title, bar, hint(...facts)], cancel);
  }
}
