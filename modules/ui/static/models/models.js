// The Models page: what is here, whether it fits, and how fast it is.

import { href } from "../address.js";
import { ask } from "../dialog.js";
import { byId, count, make } from "../dom.js";
import { get, post, remove } from "../server.js";
import { toast, toastError } from "../toast.js";
import { Downloads } from "./downloads.js";
import { Finder } from "./finder.js";
import { editSettings } from "./model-settings.js";
import { outlook } from "./outlook.js";
import { ENGINES, action, bytes, drawRows, hint, more, row } from "./rows.js";

const MEASURING_POLL_MS = 1000;

const parameters = (number) =>
  number && `${new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format(number)} parameters`;

const context = (length) => length && `reads ${count(length)} tokens`;

function description({ facts, fit, speed, loras, loader, problem, keeper, server, contextLength }) {
  if (server) return [hint(`On the server ${server}`, context(contextLength))];
  if (problem) return [make("span", { className: "fault" }, problem)];
  const { format, quantisation, size, context_length: length } = facts;
  const origin = [loras.length > 0 && `with ${loras.join(" and ")}`, keeper && `in ${keeper}`];
  const engine = format === "GGUF" && `runs on ${ENGINES[loader.name]}`;
  return [hint(format, quantisation, bytes(size), parameters(facts.parameters), context(length), engine, ...origin), outlook({ fit, speed })];
}

export class Models {
  #downloads = new Downloads(() => this.#changed());
  #finder = new Finder(() => this.#changed());
  #timer = null;
  #isOpen = false;
  #requests = 0;
  #page;

  /** `page` has `models`, the bar at the top, and `showTitle(title)`. */
  constructor(page) {
    this.#page = page;
    byId("model-lock").onchange = ({ target }) =>
      post("models/lock", { is_locked: target.checked }).catch((error) => {
        target.checked = !target.checked;
        toastError(error);
      });
  }

  async open() {
    this.#isOpen = true;
    this.#page.showTitle("Models");
    await Promise.all([this.#page.models.refresh(), this.refresh()]);
  }

  close() {
    this.#isOpen = false;
    this.#finder.close();
  }

  async refresh() {
    if (!this.#isOpen) return;
    const number = ++this.#requests;
    const isAdmin = this.#page.library.visitor.is_admin;
    // First, or a download that ends in between would be in neither list.
    if (isAdmin) await this.#downloads.refresh();
    const [{ room, models, isLocked, offersLock, isMeasuring }, status] = await Promise.all([get("models/all"), get("models")]);
    if (number !== this.#requests) return;
    clearTimeout(this.#timer);
    if (isMeasuring) this.#timer = setTimeout(() => this.refresh().catch(toastError), MEASURING_POLL_MS);
    byId("model-lock").querySelector("input").checked = isLocked;
    byId("model-lock").hidden = !offersLock;
    byId("locked-note").hidden = status.mayChoose;
    const free = [room.vram !== null && `${bytes(room.vram)} on the GPU`, `${bytes(room.ram)} of RAM`];
    byId("free-memory").textContent = `${free.filter(Boolean).join(" and ")} available`;
    const elsewhere = make("a", { className: "link", href: href({ settings: "all" }) }, "add a remote server");
    const none = row([make("span", {}, "There are none yet. Get one below, or ", elsewhere, ".")]);
    drawRows(byId("model-rows"), models.length > 0 ? models.map((model) => this.#row(model, status)) : [none]);
    if (isAdmin) await this.#finder.refresh();
  }

  showProblem(text) {
    if (text) toast(text);
  }

  focus() {}

  #row(model, { loaded, progress, selected, mayChoose }) {
    const { name, keeper, server } = model;
    const [bar, isLoaded] = [this.#page.models, loaded?.name === name && loaded.alive];
    const isAdmin = this.#page.library.visitor.is_admin;
    const tag = progress && selected === name ? "Loading…" : isLoaded && (loaded.isReachable ? "Loaded" : "Not answering");
    return row(
      [make("strong", {}, name, tag && make("span", { className: "tag" }, tag)), ...description(model)],
      isLoaded ? isAdmin && action("Unload", name, () => bar.unload()) : mayChoose && !tag && action("Load", name, () => bar.choose(name)),
      isAdmin && more(name, [
        ["Settings…", () => editSettings(name, () => this.#changed()).catch(toastError)],
        !keeper && !server && ["Delete…", () => this.#askToDelete(model)],
      ]),
    );
  }

  #askToDelete({ name, facts, isLink }) {
    const files = `Its files${facts ? `, ${bytes(facts.size)},` : ""} and its settings are removed for good. Folders inside it stay`;
    ask({
      title: `Delete ${name}?`,
      explanation: `${isLink ? "Only the link to it and its settings are removed. The files stay" : files}, and so do your chats.`,
      action: "Delete",
      onConfirm: () => remove("models", { name }).then(() => this.#changed()),
    });
  }

  #changed() {
    return Promise.all([this.#page.models.refresh(), this.refresh()]).catch(toastError);
  }
}
