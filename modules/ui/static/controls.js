// The bridge to Gradio's dropdowns and sliders. layout.py wires them to `report` and `collect`.

/** A dropdown's value for "none of these". No file can have this name. */
export const NONE = "/";

export class Controls {
  #shown = {};
  #pending = {};
  #handlers = {};
  #askGradioToCollect;

  constructor(askGradioToCollect) {
    this.#askGradioToCollect = askGradioToCollect;
    window.inglenook = this;
    // Gradio's text boxes do not report their first change, which may be all of a pasted text.
    addEventListener("input", ({ target }) => {
      const box = target.dataset.testid === "textbox" && target.closest(".sampler");
      if (box) this.report(box.id.replace("param-", ""), "input", target.value);
    });
    // So that typing into a dropdown filters it, instead of adding to the present choice.
    addEventListener("focusin", ({ target }) => {
      if (target.role !== "combobox") return;
      if (matchMedia("(pointer: coarse)").matches) target.inputMode = "none";
      else target.select();
    });
  }

  /** Set a control's properties, such as `value` and `choices`. */
  show(name, properties) {
    const shown = (this.#shown[name] ??= {});
    for (const [key, value] of Object.entries(properties)) {
      // Setting an open dropdown again would undo what is being typed into it.
      if (JSON.stringify(value) === JSON.stringify(shown[key])) continue;
      if (Object.keys(this.#pending).length === 0) queueMicrotask(this.#askGradioToCollect);
      (this.#pending[name] ??= {})[key] = shown[key] = value;
    }
  }

  /** Fill a dropdown. Its value stays on offer even if its file has gone. */
  offer(name, names, value, labelForNone) {
    const choices = [...new Set([...names, value].filter(Boolean))].map((each) => [each, each]);
    if (labelForNone) choices.unshift([labelForNone, NONE]);
    this.show(name, { choices, value: value ?? (labelForNone ? NONE : null) });
  }

  /** A slider's present ends, as `minimum` and `maximum`, are in here. */
  propertiesOf(name) {
    return this.#shown[name] ?? {};
  }

  onInput(name, handler) {
    this.#handlers[name] = handler;
  }

  report(name, event, value) {
    const shown = (this.#shown[name] ??= {});
    if (value === null && "minimum" in shown) {
      // An emptied slider would jump to its minimum. Put its number back instead.
      const kept = shown.value;
      if (event !== "release") return;
      delete shown.value;
      setTimeout(() => "value" in shown || this.show(name, { value: kept }));
      return;
    }
    // A slider pulls a typed number back between its ends just after this event, and says nothing.
    if (event === "release") value = Math.min(Math.max(value, shown.minimum), shown.maximum);
    // A dropdown reports `input` whenever it loses focus, and `select` only for the mouse.
    if (value === shown.value && event !== "select") return;
    shown.value = value;
    this.#handlers[name]?.(value);
  }

  collect(names) {
    const pending = this.#pending;
    this.#pending = {};
    return names.map((name) => ({ __type__: "update", ...pending[name] }));
  }
}
