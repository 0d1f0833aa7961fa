// Read all in a message: the notes of a reading above its text, and the offer of one below it.

import { ask } from "../dialog.js";
import { button, make } from "../dom.js";

function noteItem({ label, text, isCut }) {
  const title = make("span", { className: "hint" }, label, isCut && " · cut short");
  return make("li", {}, title, make("p", { dir: "auto" }, text));
}

export class ReadAllView {
  #turn;
  #act;
  #notes = null;
  #offer = null;
  #drawnOffer = null;

  /** `act(name)` does "read-all" or "continue" to the message of the element `turn`. */
  constructor(turn, act) {
    this.#turn = turn;
    this.#act = act;
  }

  show({ state, text, reading, share }) {
    const isGrowing = state === "streaming";
    // The notes of a growing reply come through its event stream.
    if (!isGrowing) this.showNotes(reading);
    const isUnfinished = !isGrowing && Boolean(reading) && !text;
    const offer = JSON.stringify([isUnfinished, !isGrowing && text && share]);
    if (offer === this.#drawnOffer) return;
    this.#drawnOffer = offer;
    this.#offer?.remove();
    if (isUnfinished) {
      this.#notes.open = true;
      this.#showOffer(button("link", "Go on from here", () => this.#act("continue")));
    } else if (!isGrowing && text && share) {
      const start = button("link", "Read all of it", () => this.#start(share));
      this.#showOffer(make("span", {}, `${share.text}.`), start);
    }
  }

  /** Keeps the first `kept` notes, and adds the others. */
  showNotes(reading) {
    if (!reading) {
      this.#notes?.remove();
      this.#notes = null;
      return;
    }
    if (!this.#notes) {
      const list = make("ul", { tabIndex: 0, ariaLabel: "Notes" });
      this.#notes = make("details", { className: "reading" }, make("summary"), list);
      this.#turn.querySelector(".reasoning").before(this.#notes);
    }
    const [summary, list] = this.#notes.children;
    summary.textContent = reading.summary;
    const shown = [...list.children];
    const wanted = [...shown.slice(0, reading.kept), ...reading.notes.map(noteItem)];
    // Unchanged notes keep their elements, and so the selection and the place of the reader.
    const firstNew = wanted.findIndex((item, index) => !item.isEqualNode(shown[index] ?? null));
    const same = firstNew < 0 ? wanted.length : firstNew;
    for (const item of shown.slice(same)) item.remove();
    list.append(...wanted.slice(same));
    list.hidden = wanted.length === 0;
  }

  #showOffer(...content) {
    this.#offer = make("p", { className: "read-all" }, content);
    this.#turn.querySelector(".actions").before(this.#offer);
  }

  #start({ warning }) {
    if (!warning) return this.#act("read-all");
    ask({
      title: "Read all of it?",
      explanation: `${warning} You can stop at any time, and go on later.`,
      action: "Read all",
      onConfirm: () => this.#act("read-all"),
    });
  }
}
