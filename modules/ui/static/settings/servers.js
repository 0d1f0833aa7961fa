// A list of servers with a form for another, as the Settings page has two of.

import { ask } from "../dialog.js";
import { byId, showText } from "../dom.js";
import { drawRows } from "../models/rows.js";
import { get, post, remove } from "../server.js";

/** A subclass has `row(server)`. */
export class ServerList {
  #name;
  #route;
  #onChanged;

  constructor(name, route, onChanged) {
    [this.#name, this.#route, this.#onChanged] = [name, route, onChanged];
    const form = byId(`new-${name}`);
    form.onsubmit = async (event) => {
      event.preventDefault();
      const button = Object.assign(event.submitter, { disabled: true });
      await this.attempt(post(route, Object.fromEntries(new FormData(form))).then(() => form.reset()));
      button.disabled = false;
    };
  }

  async refresh() {
    await this.#reporting(get(this.#route).then((servers) => drawRows(byId(`${this.#name}-rows`), servers.map((each) => this.row(each)))));
  }

  /** Once it is done, the list is drawn again. */
  attempt(request) {
    showText(byId(`${this.#name}-problem`), "");
    return this.#reporting(Promise.resolve(request).then(() => Promise.all([this.refresh(), this.#onChanged()])));
  }

  askToRemove(name) {
    ask({
      title: `Remove ${name}?`,
      explanation: "Its key is forgotten. Your chats stay.",
      action: "Remove",
      onConfirm: () => remove(this.#route, { name }).then(() => this.attempt()),
    });
  }

  #reporting(promise) {
    return promise.catch((error) => showText(byId(`${this.#name}-problem`), error.message));
  }
}
