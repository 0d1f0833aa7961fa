// The Character dropdown.

import { get } from "./server.js";

// No file can have this name.
const NOBODY = "/";

export class CharacterPicker {
  #controls;
  #ids = [];
  #current = null;

  /** `onChoose` gets the character, or null for none. */
  constructor(controls, { onChoose, onProblem }) {
    this.#controls = controls;
    controls.onInput("character", async (name) => {
      if (!name || name === (this.#current ?? NOBODY)) return;
      try {
        onChoose(name === NOBODY ? null : await get("character", { name }));
      } catch (error) {
        this.show(this.#current);
        onProblem(error.message);
      }
    });
  }

  setChoices(ids) {
    this.#ids = ids;
    this.show(this.#current);
  }

  show(id) {
    this.#current = id;
    const names = new Set([...this.#ids, id].filter(Boolean));
    const choices = [["No character", NOBODY], ...[...names].map((name) => [name, name])];
    this.#controls.show("character", { choices, value: id ?? NOBODY });
  }
}
