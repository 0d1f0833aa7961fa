// One reply of a comparison.

import { describeProgress, fromTemplate, morphChildren, parseBlock, plural, showText } from "../dom.js";
import { modelLabel } from "../model-labels.js";
import { speed } from "../sheets.js";

export class Column {
  element = fromTemplate("compare-column");
  #letter;

  /** `onChoice` gets "pick", "adopt" or "save". */
  constructor(index, onChoice) {
    this.#letter = "ABCD"[index];
    this.#part(".choices").onclick = ({ target }) => target.value && onChoice(target.value);
  }

  /** A column has no label while the comparison is blind. */
  show({ label, message, repetition }, isPicked, anyIsRunning) {
    const { state, blocks, reasoning, text, details } = message;
    const isWhole = state !== "streaming";
    this.element.dataset.state = state;
    this.#part("h2").textContent = `${label ? modelLabel(label) : this.#letter}${isPicked ? " · your pick" : ""}`;
    this.element.toggleAttribute("data-picked", isPicked);
    this.#part(".choices").hidden = !isWhole || !text || (!label && anyIsRunning);
    for (const choice of this.#part(".choices").children) choice.hidden = (choice.value === "pick") === Boolean(label);
    if (!isWhole) return;
    this.#draw([0, blocks], [0, reasoning]);
    this.#showFigures(details, text && `${Math.round(repetition * 100)}% repeated`);
    showText(this.#part(".ending"), details.ending?.replace(/because Length.*/, "at the limit of tokens.") ?? (state === "stopped" && "Stopped."));
  }

  grow({ body, reasoning, progress, details }) {
    this.#draw(body, reasoning);
    const isWaiting = progress && !this.#part(".reply").hasChildNodes();
    this.#showFigures(details, isWaiting && describeProgress(progress));
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #draw([kept, blocks], [keptThoughts, thoughts]) {
    morphChildren(this.#part(".reply"), blocks.map(parseBlock), kept);
    morphChildren(this.#part(".reasoning div"), thoughts.map(parseBlock), keptThoughts);
    this.#part(".reasoning").hidden = !this.#part(".reasoning div").hasChildNodes();
  }

  #showFigures({ tokens_per_second: rate, completion_tokens: tokens }, last) {
    this.#part(".figures").textContent = [speed(rate), tokens && plural(tokens, "token"), last].filter(Boolean).join(" · ");
  }
}
