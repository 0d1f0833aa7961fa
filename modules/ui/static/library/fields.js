// Form fields that write straight into a plain object, so that what they do not know of stays.

import { button, make } from "../dom.js";

const hint = (text) => text && make("span", { className: "hint" }, text);

const labelled = ({ label, help }, control) =>
  make("label", { className: "field" }, make("span", {}, label), hint(help), control);

const textarea = (value, set) =>
  make("textarea", { value, rows: 2, dir: "auto", oninput: ({ target }) => set(target.value) });

function input(field, properties, set) {
  const oninput = ({ target }) => set(target.value);
  return labelled(field, make("input", { type: "text", dir: "auto", required: field.required, oninput, ...properties }));
}

/** Its fields are drawn when it first opens, because a book can have thousands. */
function folded(summary, content) {
  const details = make("details", { className: "fold" }, make("summary", {}, summary));
  details.ontoggle = () => details.children.length === 1 && details.append(make("div", {}, content()));
  return details;
}

/** `row` gets an item, a function that replaces it, and its Remove button. */
function list(field, items, set, { noun, blank, row }) {
  const cells = items.map((item) => ({ item }));
  const changed = () => set(cells.map((cell) => cell.item));
  const draw = (cell) => {
    const remove = button("link", `Remove this ${noun}`, () => {
      cells.splice(cells.indexOf(cell), 1);
      element.remove();
      add.focus();
      changed();
    });
    const element = row(cell.item, (item) => changed((cell.item = item)), remove);
    return element;
  };
  const add = button("button", `Add ${/^[aeiou]/.test(noun) ? "an" : "a"} ${noun}`, () => {
    cells.push({ item: structuredClone(blank) });
    const element = draw(cells.at(-1));
    add.before(Object.assign(element, { open: true }));
    element.querySelector("textarea, summary").focus();
    changed();
  });
  const legend = make("legend", {}, field.label);
  return make("fieldset", { className: "field list" }, legend, hint(field.help), cells.map(draw), add);
}

// A regular expression may hold commas.
const splitWords = (text) =>
  (text.match(/\s*\/(?:\\.|[^/])+\/[a-z]*\s*(?=,|$)|[^,]+/g) ?? []).map((word) => word.trim()).filter(Boolean);

const entryTitle = ({ name, comment, keys }) => comment || name || keys?.join(", ") || "New entry";

const TYPES = {
  line: (field, value, set) => input(field, { value: value ?? "" }, set),
  words: (field, words, set) => input(field, { value: words?.join(", ") ?? "" }, (text) => set(splitWords(text))),
  number: (field, value, set) =>
    input(field, { type: "number", step: "any", value: value ?? "" }, (text) => set(text === "" ? null : +text)),
  text: (field, value, set) => labelled(field, textarea(value ?? "", set)),
  tick(field, value, set) {
    const checked = value ?? field.standard;
    const box = make("input", { type: "checkbox", checked, onchange: () => set(box.checked) });
    return make("label", { className: "tick" }, box, field.label);
  },
  texts: (field, texts, set) =>
    list(field, texts ?? [], set, {
      noun: field.noun,
      blank: "",
      row: (text, replace, remove) =>
        make("div", {}, Object.assign(textarea(text, replace), { ariaLabel: `Another ${field.noun}` }), remove),
    }),
  entries: (field, entries, set) =>
    list(field, entries ?? [], set, {
      noun: "entry",
      blank: { keys: [], content: "", enabled: true, insertion_order: 100 },
      row(entry, replace, remove) {
        const title = new Text(entryTitle(entry));
        const changed = (key) => {
          if (key === "secondary_keys") entry.selective = entry.secondary_keys.length > 0;
          title.data = entryTitle(entry);
          replace(entry);
        };
        return folded(title, () => [...drawFields(field.fields, entry, changed), remove]);
      },
    }),
  nested(field, value, set) {
    const inner = value ?? {};
    const size = inner.entries?.length;
    const summary = size ? `${field.label} (${size})` : field.label;
    return folded(summary, () => drawFields(field.fields, inner, () => set(inner)));
  },
};

/** `onChange` gets the key that has changed in `object`. */
export function drawFields(fields, object, onChange) {
  return fields.map((field) => {
    if (field.type === "group") return folded(field.label, () => drawFields(field.fields, object, onChange));
    return TYPES[field.type](field, object[field.key], (value) => {
      object[field.key] = value;
      onChange(field.key);
    });
  });
}
