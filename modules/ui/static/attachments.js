// The images of a draft: chosen, pasted or dropped.

import { button, byId, make } from "./dom.js";
import { post } from "./server.js";

const MOST = 8;
const BLIND = "This model cannot see images. Choose one that can.";

const isImage = ({ type }) => type.startsWith("image/");

export class Attachments {
  /** Null while no model is loaded. */
  canSee = null;
  /** Resolves once all that was attached is part of the draft. */
  settled = Promise.resolve();
  #urls = [];
  #listeners;

  /** `listeners` has `changed()` and `problem(text)`. */
  constructor(listeners) {
    this.#listeners = listeners;
    const input = byId("attach-input");
    byId("attach").onclick = () => (this.canSee === false ? listeners.problem(BLIND) : input.click());
    input.onchange = () => {
      this.#add([...input.files]);
      input.value = "";
    };
    byId("composer").addEventListener("paste", (event) => {
      const images = [...event.clipboardData.files].filter(isImage);
      // Office programs put a picture of a copied text beside the text.
      if (images.length === 0 || event.clipboardData.types.includes("text/rtf")) return;
      event.preventDefault();
      this.#add(images);
    });
    for (const name of ["dragover", "drop"]) addEventListener(name, (event) => this.#dragged(event), { capture: true });
  }

  get urls() {
    return this.#urls;
  }

  set urls(urls) {
    this.#urls = urls;
    const item = (src, index) => {
      const takeOff = button("icon close", "", () => this.#change(urls.toSpliced(index, 1)));
      return make("li", {}, make("img", { src, alt: `Image ${index + 1}` }), Object.assign(takeOff, { ariaLabel: `Remove image ${index + 1}` }));
    };
    byId("attachments").replaceChildren(...urls.map(item));
    byId("attachments").hidden = urls.length === 0;
  }

  #change(urls) {
    this.urls = urls;
    this.#listeners.changed();
  }

  /** Anything else is for Import, which also takes character cards. */
  #dragged(event) {
    const files = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
    const isChatting = byId("shell").dataset.shows === "chat" && !byId("sheet").open;
    if (!this.canSee || !isChatting || files.length === 0 || !files.every(isImage)) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.type === "drop") this.#add([...event.dataTransfer.files]);
  }

  #add(files) {
    this.#listeners.problem("");
    for (const file of files) {
      this.settled = this.settled.then(() => this.#take(file)).catch(({ message }) => this.#listeners.problem(message));
    }
  }

  async #take(file) {
    if (this.canSee === false) throw new Error(BLIND);
    if (this.#urls.length >= MOST) throw new Error(`A message takes up to ${MOST} images.`);
    const url = await post("composer/image", file, { name: file.name });
    this.#change([...this.#urls, url]);
  }
}
