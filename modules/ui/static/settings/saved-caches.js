// The disk space that chats' saved caches take, in Settings.

import { byId } from "../dom.js";
import { bytes } from "../models/rows.js";
import { get, remove } from "../server.js";
import { toastError } from "../toast.js";

export class SavedCaches {
  constructor() {
    byId("clear-caches").onclick = () =>
      remove("saved-caches")
        .then(() => this.refresh())
        .catch(toastError);
  }

  async refresh() {
    const { size, budget } = await get("saved-caches");
    byId("caches-size").textContent = describe(size, budget);
  }
}

function describe(size, budget) {
  if (budget === 0) return "They are turned off by --disk-cache 0.";
  if (size === 0) return `None are saved. They may take up to ${bytes(budget)}.`;
  return `They take ${bytes(size)} of ${bytes(budget)}.`;
}
