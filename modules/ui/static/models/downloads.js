// The downloads that are running or can be resumed.

import { byId, make } from "../dom.js";
import { get, post, remove } from "../server.js";
import { toast, toastError } from "../toast.js";
import { action, bytes, drawRows, hint, more, row } from "./rows.js";

const POLL_MS = 500;
const RETRY_MS = 2000;

export class Downloads {
  #pending = [];
  #timer = null;
  #requests = 0;
  #onChanged;

  /** `onChanged` is called when a download has arrived, or has been stopped or resumed here. */
  constructor(onChanged) {
    this.#onChanged = onChanged;
  }

  /** It goes on behind other pages too, so that the model joins the dropdown when it is here. */
  async refresh() {
    const number = ++this.#requests;
    const running = this.#pending.filter(({ isRunning }) => isRunning).map(({ name }) => name);
    const jobs = await get("downloads").catch((error) => {
      if (running.length === 0) throw error;
      return null;
    });
    if (number !== this.#requests) return;
    clearTimeout(this.#timer);
    if (jobs) this.#pending = jobs.filter(({ isComplete }) => !isComplete);
    const note = jobs ? {} : { note: "not connected" };
    drawRows(byId("download-rows"), this.#pending.map((job) => this.#jobRow({ ...job, ...note })));
    if (this.#pending.some(({ isRunning }) => isRunning)) {
      this.#timer = setTimeout(() => this.refresh(), jobs ? POLL_MS : RETRY_MS);
    }
    const watched = (jobs ?? []).filter(({ name }) => running.includes(name));
    const arrived = watched.filter(({ isComplete }) => isComplete);
    for (const { name } of arrived) toast(`${name} is here.`);
    if (arrived.length > 0) this.#onChanged();
    // Its row says so, but that may be on another page.
    const failed = byId("download-rows").offsetParent ? [] : watched.filter(({ error }) => error);
    for (const { name, error } of failed) toast(`The download of ${name} has stopped. ${error}`);
  }

  #jobRow({ name, size, received, isRunning, note, error }) {
    const act = (request) => () => request().then(this.#onChanged).catch(toastError);
    return row(
      [
        make("strong", {}, name),
        make("progress", { max: size, value: received, ariaLabel: `Download of ${name}` }),
        hint(`${Math.floor((100 * received) / size)}% of ${bytes(size)}`, !isRunning && "stopped", note),
        error && make("span", { className: "fault" }, error),
      ],
      isRunning
        ? action("Cancel", name, act(() => post("downloads/stop", { name })))
        : action("Resume", name, act(() => post("downloads/resume", { name }))),
      more(`the download of ${name}`, [["Discard", act(() => remove("downloads", { name }))]]),
    );
  }
}
