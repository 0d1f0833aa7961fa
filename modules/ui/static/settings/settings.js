// The Settings page.

import { toast } from "../toast.js";
import { Remotes } from "./remotes.js";

export class Settings {
  #sections;
  #page;

  /** `page` has `models`, the bar at the top, and `showTitle(title)`. */
  constructor(page) {
    this.#page = page;
    this.#sections = [new Remotes(() => page.models.refresh())];
  }

  open() {
    this.#page.showTitle("Settings");
    return this.refresh();
  }

  close() {}

  refresh() {
    return Promise.all(this.#sections.map((section) => section.refresh()));
  }

  showProblem(text) {
    if (text) toast(text);
  }

  focus() {}
}
