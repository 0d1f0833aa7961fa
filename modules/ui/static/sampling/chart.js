// The next-token chart. It asks again whenever its subject or a setting changes, one request at a
// time, and only while it is in sight.

import { button, byId, count, make, morphChildren, plural } from "../dom.js";
import { recall, remember } from "../memory.js";
import { repeating } from "../once.js";
import { post } from "../server.js";
import { percent, piece } from "./pieces.js";

const OTHER_CUTS = { output_format: "Output format", bans: "Bans", logit_bias: "Logit bias", greedy: "Temperature 0" };
// Part of a character, or a special token.
const NOT_TEXT = /\\x[0-9a-f]{2}|^<.+>$/;

export class Chart {
  #element = byId("next-token");
  #isAsking = false;
  #wanted = null;
  #onPick = null;
  #isRemote = false;
  #page;

  /** `page` has `settings`, `library` and a `view` that may have a `chartSubject`. */
  constructor(page) {
    this.#page = page;
    this.#element.open = !recall("chart.folded");
    this.#element.ontoggle = () => remember("chart.folded", !this.#element.open);
    this.#part("bars").onclick = ({ target }) => {
      const row = target.closest("button");
      if (row) this.#onPick(row.value);
    };
    new IntersectionObserver(() => this.refresh()).observe(this.#part("chart-body"));
  }

  setModel(model) {
    this.#isRemote = Boolean(model?.isRemote);
    this.refresh();
  }

  async refresh(effort = "if quick") {
    this.#page.readAhead.follow();
    this.#wanted = effort;
    if (this.#isAsking) return;
    this.#isAsking = true;
    while (this.#wanted) {
      [effort, this.#wanted] = [this.#wanted, null];
      await this.#ask(effort).catch((error) => this.#say(typeof error.code === "string" ? error.message : ""));
    }
    this.#isAsking = false;
  }

  #part(name) {
    return this.#element.querySelector(`.${name}`);
  }

  /** A subject has `title`, `body` and perhaps `onPick(text)`; or only a `hint`. */
  async #ask(effort) {
    const subject = this.#page.view.chartSubject;
    if (!subject || !this.#element.open || !this.#element.offsetParent) return;
    if (!subject.body) return this.#say(subject.hint);
    const asking = new AbortController();
    const cancel = () => {
      asking.abort();
      this.refresh();
    };
    if (effort === "always") this.#say(this.#isRemote ? "Asking the server… " : "Processing the prompt… ", button("link", "Cancel", cancel));
    const { hint, chart } = await post("chart", { ...subject.body, settings: this.#page.settings, effort }, {}, asking.signal);
    if (hint) this.#say(hint);
    else if (chart) this.#draw(chart, subject);
    else if (this.#isRemote) this.#say("The chart needs to send this prompt to the server, which may charge for it. ", button("link", "Ask the server", () => this.refresh("always")));
    else this.#say("This prompt has not been processed yet. ", button("link", "Process it now", () => this.refresh("always")));
  }

  #say(...words) {
    this.#part("subject").replaceChildren(...words);
    for (const name of ["bars", "survivors"]) this.#part(name).replaceChildren();
  }

  #draw({ bars, vocabulary_size: size, survivors, cuts, coverage }, { title, onPick }) {
    const labels = { ...this.#page.library.samplers, ...OTHER_CUTS };
    const arrow = coverage?.is_estimate ? "→ ≈" : "→ ";
    const figures = (before, after, cutBy) => {
      const scale = make("span", { className: "scale" }, make("i", { className: "before" }), make("i", { className: "after" }));
      [before, after].forEach((odds, index) => (scale.children[index].style.width = `${odds * 100}%`));
      const fate = make("span", { className: "fate" }, `${percent(before)} `, make("b", {}, cutBy ? `✕ ${labels[cutBy]}` : arrow + percent(after)));
      return [fate, scale];
    };
    const row = ({ piece: text, before, after, cut_by: cutBy }) => {
      const canPick = onPick && !NOT_TEXT.test(text);
      const line = make(canPick ? "button" : "div", canPick && { type: "button", value: text }, piece(text), figures(before, after, cutBy));
      return make("li", { className: cutBy ? "cut" : "" }, repeating(line));
    };
    this.#onPick = onPick;
    this.#part("subject").textContent = title;
    const rows = bars.map(row);
    if (coverage) {
      const unseen = make("div", {}, make("span", {}, "All unseen tokens"), figures(coverage.unseen_before, coverage.unseen_after));
      rows.push(make("li", { className: "unseen" }, unseen));
    }
    morphChildren(this.#part("bars"), rows);
    const funnel = cuts.map(([name, left]) => `${labels[name]} leaves ${count(left)}`).join(", ");
    const among = coverage ? `the ${plural(coverage.seen, "token")} seen` : count(size);
    const total = make("strong", {}, `${count(survivors)} of ${among} survive.`);
    const notShown = coverage?.not_shown.map((name) => labels[name]).join(", ");
    const details = [notShown && `Not shown: ${notShown}.`, funnel && `${funnel}.`].filter(Boolean).join(" ");
    Object.assign(this.#part("survivors"), { title: details }).replaceChildren(total, details && ` ${details}`);
  }
}
