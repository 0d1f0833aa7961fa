// Remote servers.

import { ask } from "../dialog.js";
import { make, plural } from "../dom.js";
import { action, hint, more, row } from "../models/rows.js";
import { post } from "../server.js";
import { ServerList } from "./servers.js";

export class Remotes extends ServerList {
  constructor(onChanged) {
    super("remote", "remotes", onChanged);
  }

  row({ name, url, hasKey, models }) {
    const changeKey = () =>
      ask({
        title: `A new key for ${name}`,
        explanation: "Leave it empty for none.",
        action: "Save",
        name: "",
        isSecret: true,
        onConfirm: (key) => post("remotes/refresh", { name, key }).then(() => this.attempt()),
      });
    return row(
      [make("strong", {}, name), hint(url, plural(models, "model"), hasKey && "with a key")],
      action("Refresh", name, () => this.attempt(post("remotes/refresh", { name }))),
      more(name, [["Change the key…", changeKey], ["Remove…", () => this.askToRemove(name)]]),
    );
  }
}
