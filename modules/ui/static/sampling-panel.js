// The Preset dropdown and the sliders.

import { ask } from "./dialog.js";
import { byId, showText } from "./dom.js";
import { recall, remember } from "./memory.js";
import { get, post } from "./server.js";

const REPLACE = "Replace it";

export class SamplingPanel {
  #controls;
  #library;
  #onChange;
  #presetName = null;
  // Null while it loads, and if its file is gone or broken.
  #preset = null;
  #values;

  constructor(controls, library, onChange) {
    this.#controls = controls;
    this.#library = library;
    this.#onChange = onChange;
    this.#values = { ...library.neutral };
    controls.onInput("preset", (name) => name && name !== this.#presetName && this.#choose(name));
    for (const name of Object.keys(library.params)) {
      controls.onInput(name, (value) => this.#set(name, value));
    }
    byId("reset-preset").onclick = () => this.#choose(this.#presetName);
    byId("save-preset").onclick = () => this.#askToSave();
  }

  get settings() {
    return { preset: this.#presetName, sampling: this.#differences(this.#library.neutral) };
  }

  /** A new or imported chat has none of its own, and gets those last chosen in this browser. */
  async use(own) {
    const isSet = own?.preset || Object.keys(own?.sampling ?? {}).length > 0;
    const settings = isSet ? own : recall("settings");
    if (!settings) return this.#choose(this.#library.defaultPreset, { quietly: true });
    this.#show(settings.preset, null, settings.sampling);
    const preset = await get("preset", { name: settings.preset }).catch(() => null);
    if (this.#presetName !== settings.preset) return;
    this.#preset = preset;
    this.#showNotes();
  }

  setLibrary(library) {
    this.#library = library;
    this.#showDropdown();
  }

  async #choose(name, { quietly = false } = {}) {
    try {
      const preset = await get("preset", { name });
      this.#show(preset.name, preset, preset.sampling);
      if (!quietly) this.#changed();
    } catch (error) {
      this.#showDropdown();
      this.#showNotes(error.message);
    }
  }

  #set(name, value) {
    const { slider, low, high } = this.#library.params[name];
    this.#values[name] = Number.isFinite(value) ? value : this.#library.neutral[name];
    if (slider && value >= low && value <= high) this.#stretchSlider(name);
    this.#showNotes();
    this.#changed();
  }

  #changed() {
    if (this.#outOfRange()) return;
    remember("settings", this.settings);
    this.#onChange();
  }

  #differences(baseline) {
    const entries = Object.entries(this.#values);
    return Object.fromEntries(entries.filter(([name, value]) => value !== baseline[name]));
  }

  #outOfRange() {
    for (const [name, { label, low, high, step }] of Object.entries(this.#library.params)) {
      const value = this.#values[name];
      if (value < low) return `${label} must be at least ${low}.`;
      const most = Math.min(high, Number.MAX_SAFE_INTEGER);
      if (value > most) return `${label} must be at most ${most}.`;
      if (step === 1 && !Number.isInteger(value)) return `${label} must be a whole number.`;
    }
    return null;
  }

  #show(presetName, preset, sampling) {
    this.#presetName = presetName;
    this.#preset = preset;
    this.#values = { ...this.#library.neutral, ...sampling };
    for (const [name, { slider }] of Object.entries(this.#library.params)) {
      if (slider) this.#stretchSlider(name);
      this.#controls.show(name, { value: this.#values[name] });
    }
    this.#showDropdown();
    this.#showNotes();
  }

  /** A preset or a typed number may go beyond a slider's usual ends. */
  #stretchSlider(name) {
    const [low, high] = this.#library.params[name].slider;
    const { minimum = low, maximum = high } = this.#controls.propertiesOf(name);
    const value = this.#values[name];
    this.#controls.show(name, {
      minimum: Math.min(minimum, value),
      maximum: Math.max(maximum, value),
    });
  }

  #showDropdown() {
    this.#controls.offer("preset", this.#library.presets, this.#presetName);
  }

  #showNotes(error = this.#outOfRange()) {
    const preset = this.#preset;
    const isChanged = preset && Object.keys(this.#differences(preset.sampling)).length > 0;
    byId("preset-changed").style.visibility = isChanged ? "visible" : "";
    const unused = preset?.unused_keys.join(", ");
    showText(byId("preset-problem"), error ?? (unused && `These keys have no effect: ${unused}.`));
    byId("preset-problem").classList.toggle("problem", Boolean(error));
  }

  #askToSave() {
    const ownName = this.#preset?.is_bundled ? null : this.#presetName;
    ask({
      title: "Save these settings as a preset",
      action: "Save",
      name: ownName ?? `My ${this.#presetName ?? "preset"}`,
      onConfirm: async (name, action) => {
        const body = { name, sampling: this.#values, replace: name === ownName || action === REPLACE };
        const preset = await post("preset", body).catch((error) => {
          throw Object.assign(error, error.code === "already_exists" && { action: REPLACE });
        });
        this.#library = await get("library");
        this.#show(preset.name, preset, preset.sampling);
        this.#changed();
      },
    });
  }
}
