// Edits one character, persona or lorebook. Changes are remembered in the browser until saved.

import { go, href } from "../address.js";
import { ask } from "../dialog.js";
import { button, byId, make, showText } from "../dom.js";
import { recall, remember } from "../memory.js";
import { openMenu } from "../menu.js";
import { download, post, remove } from "../server.js";
import { avatar } from "./avatar.js";
import { drawFields } from "./fields.js";
import { KINDS } from "./kinds.js";

const RESUMED = "Your unsaved changes are still here. Cancel discards them.";

export class ItemEditor {
  #problem = make("p", { className: "problem", role: "alert", hidden: true });
  // A File; an empty Blob to remove the picture; null to leave it.
  #picture = null;
  #shelf;
  #item;
  #changes;
  #draftKey;
  #onChanged;

  /** `item` has `fields`, and unless it is new `name`, `isBundled` and `picture`. */
  constructor(shelf, item, onChanged) {
    this.#shelf = shelf;
    this.#item = item;
    this.#onChanged = onChanged;
    this.#draftKey = `editor.${shelf}.${item.name ?? ""}`;
    this.#changes = recall(this.#draftKey) ?? {};

    const { noun, title, fields } = KINDS[shelf];
    const values = { ...item.fields, ...this.#changes };
    const changed = (key) => remember(this.#draftKey, Object.assign(this.#changes, { [key]: values[key] }));
    const more = button("icon more", "", () => openMenu(more, this.#menu()));
    Object.assign(more, { ariaLabel: "More actions", ariaHasPopup: "menu", hidden: !this.#menu().length });
    const form = byId("item-editor");
    form.replaceChildren(
      make(
        "div",
        { className: "shelf-heading" },
        make("a", { className: "icon left", href: href({ shelf }), ariaLabel: `Back to ${title}` }),
        make("h2", {}, item.fields.name ?? `New ${noun}`),
        more,
        button("button", "Cancel", () => this.#leave()),
        make("button", { type: "submit", className: "button primary" }, "Save"),
        this.#problem,
      ),
      ...(recall(this.#draftKey) ? [make("p", { className: "hint field" }, RESUMED)] : []),
      ...(shelf === "characters" ? [this.#pictureField()] : []),
      ...drawFields(fields, values, changed),
    );
    // Enter in one of many fields should not leave the form.
    form.onkeydown = (event) => void (event.key === "Enter" && event.target.matches("input") && event.preventDefault());
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#reporting(this.#save());
    };
  }

  #menu() {
    const { name, isBundled } = this.#item;
    if (!name) return [];
    const exports = Object.entries(KINDS[this.#shelf].exports ?? {}).map(([label, form]) => [
      Object.keys(this.#changes).length > 0 || this.#picture ? `Save and ${label.replace("E", "e")}` : label,
      () => this.#reporting(this.#export(form)),
    ]);
    return isBundled ? exports : [...exports, ["Delete", () => this.#confirmDeletion()]];
  }

  #pictureField() {
    const { fields, picture } = this.#item;
    let preview = avatar(fields.name ?? "", picture);
    const show = (file) => {
      this.#picture = file;
      preview.replaceWith((preview = avatar(fields.name ?? "", file.size && URL.createObjectURL(file))));
      clear.hidden = !file.size;
    };
    const clear = Object.assign(button("link", "Remove it", () => show(new Blob())), { hidden: !picture });
    const accept = "image/png,image/jpeg,image/webp,image/gif";
    const file = make("input", { type: "file", accept, className: "for-screen-readers" });
    file.onchange = () => file.files[0] && show(file.files[0]);
    const choose = make("label", { className: "button" }, "Choose a picture", file);
    return make("div", { className: "picture-field" }, preview, choose, clear);
  }

  async #store() {
    const item = this.#item;
    if (!item.name || Object.keys(this.#changes).length > 0) {
      item.name = await post(`${this.#shelf}/item`, { name: item.name, fields: this.#changes });
      remember(this.#draftKey, null);
      this.#changes = {};
    }
    if (this.#picture) await post("characters/picture", this.#picture, { name: item.name });
    this.#picture = null;
    await this.#onChanged();
  }

  async #save() {
    const address = location.href;
    await this.#store();
    if (address === location.href) this.#leave();
  }

  /** What is exported should be what the form shows. */
  async #export(form) {
    await this.#store();
    await download(`${this.#shelf}/export`, { name: this.#item.name, form });
  }

  #confirmDeletion() {
    const { name } = this.#item;
    ask({
      title: `Delete this ${KINDS[this.#shelf].noun}?`,
      explanation: `“${name}” will be gone for good. Your chats stay.`,
      action: "Delete",
      onConfirm: async () => {
        await remove(`${this.#shelf}/item`, { name });
        await this.#onChanged();
        this.#leave();
      },
    });
  }

  #leave() {
    remember(this.#draftKey, null);
    go({ shelf: this.#shelf });
  }

  #reporting(promise) {
    promise.catch((error) => showText(this.#problem, error.message));
  }
}
