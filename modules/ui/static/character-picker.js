// The Character dropdown.

import { NONE } from "./controls.js";

export class CharacterPicker {
  #controls;
  #ids = [];
  #current = null;

  /** `onChoose` gets the character's id, or null for none. */
  constructor(controls, onChoose) {
    this.#controls = controls;
    controls.onInput("character", (name) => {
      if (name && name !== (this.#current ?? NONE)) onChoose(name === NONE ? null : name);
    });
  }

  setChoices(ids) {
    this.#ids = ids;
    this.show(this.#current);
  }

  show(id) {
    this.#current = id;
    this.#controls.offer("character", this.#ids, id, "No character");
  }
}
