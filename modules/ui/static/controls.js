// The bridge to Gradio's dropdowns and sliders. layout.py wires them to `report` and `collect`.

export class Controls {
  #pending = {};
  #handlers = {};
  #askGradioToCollect;

  constructor(askGradioToCollect) {
    this.#askGradioToCollect = askGradioToCollect;
    window.inglenook = this;
  }

  /** Set a control's properties, such as `value` and `choices`. */
  show(name, properties) {
    if (Object.keys(this.#pending).length === 0) queueMicrotask(this.#askGradioToCollect);
    this.#pending[name] = { ...this.#pending[name], ...properties };
  }

  onInput(name, handler) {
    this.#handlers[name] = handler;
  }

  report(name, value) {
    this.#handlers[name]?.(value);
  }

  collect(names) {
    const pending = this.#pending;
    this.#pending = {};
    return names.map((name) => ({ __type__: "update", ...pending[name] }));
  }
}
