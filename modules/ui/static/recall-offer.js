// The line in the Prompt tab that tells an admin with a long chat about the search models.

import { currentPlace, href } from "./address.js";
import { byId } from "./dom.js";
import { get } from "./server.js";

export class RecallOffer {
  #line = byId("recall-offer");
  #isInSight = false;
  #requests = 0;
  #recalls;

  /** `recalls()` says whether the open chat has recall turned on. */
  constructor(recalls) {
    this.#recalls = recalls;
    this.#line.querySelector("a").href = href({ documents: "all" });
    new IntersectionObserver((entries) => {
      this.#isInSight = entries.at(-1).isIntersecting;
      this.refresh();
    }).observe(this.#line.closest("fieldset"));
  }

  /** The server reads the whole branch to answer, so it is asked only while this can be seen. */
  async refresh() {
    const number = ++this.#requests;
    if (!this.#isInSight) return;
    const isDue = await this.#isDue().catch(() => false);
    if (number === this.#requests) this.#line.hidden = !isDue;
  }

  async #isDue() {
    const { chat } = currentPlace();
    if (!chat || !this.#recalls() || !document.body.hasAttribute("data-admin")) return false;
    if ((await get("documents/embedder")).hasSearchModels) return false;
    return Boolean((await get(`chats/${chat}/summary`)).startsAt);
  }
}
