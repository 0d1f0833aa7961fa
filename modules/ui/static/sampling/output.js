// The output format: its kind, and the schema, expression or grammar.

import { byId } from "../dom.js";
import { recall, remember } from "../memory.js";

const KINDS = {
  text: { label: "Free text" },
  json: { label: "Any JSON object" },
  json_schema: { label: "JSON Schema", example: '{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}' },
  regex: { label: "Regular expression", example: "(Yes|No), because [a-z ]{10,80}\\." },
  gbnf: { label: "GBNF grammar", example: 'root ::= ("yes" | "no") "."' },
};

export class OutputFormat {
  #field = byId("output-source-field");
  #box = this.#field.querySelector("textarea");
  #kind = "text";
  #controls;

  constructor(controls, onChange) {
    this.#controls = controls;
    controls.onInput("output_kind", (kind) => {
      if (!kind || kind === this.#kind) return;
      this.use({ output_kind: kind, output_source: recall(`output.${kind}`) ?? KINDS[kind].example });
      onChange();
    });
    this.#box.oninput = () => {
      remember(`output.${this.#kind}`, this.#box.value);
      onChange();
    };
  }

  get settings() {
    return { output_kind: this.#kind, output_source: this.#box.value };
  }

  /** Whether this is the format on show. Only some kinds have a source. */
  matches(format) {
    return format?.output_kind === this.#kind && (!KINDS[this.#kind].example || format.output_source === this.#box.value);
  }

  use({ output_kind: kind = "text", output_source: source = "" } = {}) {
    this.#kind = kind;
    const choices = Object.entries(KINDS).map(([value, { label }]) => [label, value]);
    this.#controls.show("output_kind", { choices, value: kind });
    this.#field.hidden = !KINDS[kind].example;
    this.#field.firstElementChild.textContent = KINDS[kind].label;
    this.#field.toggleAttribute("data-in-use", kind !== "text");
    if (this.#box.value !== source) this.#box.value = source;
  }
}
