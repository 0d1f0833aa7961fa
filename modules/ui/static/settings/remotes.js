// Remote servers, on the Settings page.

import { ask } from "../dialog.js";
import { byId, make, plural, showText } from "../dom.js";
import { action, drawRows, hint, more, row } from "../models/rows.js";
import { get, post, remove } from "../server.js";

export class Remotes {
  #form = byId("new-remote");
  #onChanged;

  constructor(onChanged) {
    this.#onChanged = onChanged;
    this.#form.onsubmit = async (event) => {
      event.preventDefault();
      const button = Object.assign(event.submitter, { disabled: true });
      await this.#attempt(post("remotes", Object.fromEntries(new FormData(this.#form))).then(() => this.#form.reset()));
      button.disabled = false;
    };
  }

  async refresh() {
    drawRows(byId("remote-rows"), (await get("remotes")).map((server) => this.#row(server)));
  }

  #row({ name, url, hasKey, models }) {
    const changed = () => this.#attempt(Promise.resolve());
    const changeKey = () =>
      ask({
        title: `A new key for ${name}`,
        explanation: "Leave it empty for none.",
        action: "Save",
        name: "",
        isSecret: true,
        onConfirm: (key) => post("remotes/refresh", { name, key }).then(changed),
      });
    const forget = () =>
      ask({
        title: `Remove ${name}?`,
        explanation: "Its key is forgotten. Your chats stay.",
        action: "Remove",
        onConfirm: () => remove("remotes", { name }).then(changed),
      });
    return row(
      [make("strong", {}, name), hint(url, plural(models, "model"), hasKey && "with a key")],
      action("Refresh", name, () => this.#attempt(post("remotes/refresh", { name }))),
      more(name, [["Change the key…", changeKey], ["Remove…", forget]]),
    );
  }

  async #attempt(request) {
    showText(byId("remote-problem"), "");
    try {
      await request;
      await Promise.all([this.refresh(), this.#onChanged()]);
    } catch (error) {
      showText(byId("remote-problem"), error.message);
    }
  }
}
