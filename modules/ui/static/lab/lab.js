// The Lab's row of tabs, and the frames of those that are Gradio apps.

import { go, href } from "../address.js";
import { byId } from "../dom.js";
import { download } from "../server.js";
import { toast } from "../toast.js";

export class Lab {
  #view = document.querySelector('[data-view="lab"]');
  #links = [...byId("lab-heading").querySelectorAll("a")];
  // A frame stays once it is opened, so that what was typed into it stays too.
  #frames = new Map();
  #page;

  /** `page` has `showTitle(title)` and `catchUp()`. */
  constructor(page) {
    this.#page = page;
    for (const link of this.#links) {
      const { tab } = link.dataset;
      link.href = href(tab === "compare" ? { compare: "new" } : { lab: tab });
    }
    // What the scripts of a frame may ask of the page.
    window.labHost = { go, download, catchUp: () => page.catchUp(), showProblem: toast };
  }

  markTab(name) {
    for (const link of this.#links) link.ariaCurrent = link.dataset.tab === name ? "page" : null;
  }

  open({ lab: name }) {
    const link = this.#links.find((each) => each.dataset.tab === name && name !== "compare");
    if (!link?.checkVisibility()) return go({ compare: "new" });
    this.markTab(name);
    this.#page.showTitle(link.textContent);
    if (!this.#frames.has(name)) this.#addFrame(name, link.textContent);
    for (const [key, frame] of this.#frames) frame.hidden = key !== name;
    this.refresh();
  }

  refresh() {
    this.#view.querySelector("iframe:not([hidden])")?.contentDocument?.getElementById("tab-shown")?.click();
  }

  close() {}

  focus() {}

  showProblem(text) {
    if (text) toast(text);
  }

  #addFrame(name, title) {
    const src = new URL(`lab/${name}/`, document.baseURI);
    const frame = Object.assign(document.createElement("iframe"), { src, title });
    this.#frames.set(name, frame);
    this.#view.append(frame);
  }
}
