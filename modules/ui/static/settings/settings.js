// The Settings page.

import { toast } from "../toast.js";
import { Extensions } from "./extensions.js";
import { McpServers } from "./mcp.js";
import { Remotes } from "./remotes.js";

export class Settings {
  #sections;
  #page;

  /** `page` has `catchUp()` and `showTitle(title)`. */
  constructor(page) {
    this.#page = page;
    this.#sections = [Remotes, McpServers, Extensions].map((Section) => new Section(() => page.catchUp()));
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
