// Form fields that write straight into a plain object, so that what they do not know of stays.

import { button, make } from "../dom.js";
import { readPath, writePath } from "./paths.js";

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
function folded(summary, content, open = false) {
  const details = make("details", { className: "fold", open }, make("summary", {}, summary));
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

// A regular expression may hold commas, and so may a word in quotes.
const splitWords = (text) =>
  (text.match(/\s*(?:\/(?:\\.|[^/])+\/[a-z]*|"[^"]*")\s*(?=,|$)|[^,]+/g) ?? [])
    .map((word) => word.trim().replace(/^"(.*,.*)"$/, "$1"))
    .filter(Boolean);

const joinWords = (words) => words.map((word) => (splitWords(word)[0] === word.trim() || !word.includes(",") ? word : `"${word}"`)).join(", ");

function select(field, choices, chosen, set) {
  const options = choices.map(([value, label]) => make("option", { value, selected: value === chosen }, label));
  return labelled(field, make("select", { onchange: ({ target }) => set(target.value) }, options));
}

const entryTitle = ({ name, comment, keys }) => comment || name || keys?.join(", ") || "New entry";

const TYPES = {
  line: (field, value, set) => input(field, { value: value ?? "" }, set),
  words: (field, words, set) => input(field, { value: joinWords(words ?? []) }, (text) => set(splitWords(text))),
  number: (field, value, set) =>
    input(field, { type: "number", step: "any", value: value ?? "" }, (text) => set(text === "" ? null : +text)),
  // The prompt ignores a stored value that is not a count, so it shows as empty.
  count: (field, value, set) =>
    input(field, { type: "number", min: 0, value: /^\d+$/.test(value) ? value : "" }, (text) => set(text === "" ? null : +text)),
  choice: (field, value, set) => select(field, field.choices, value, set),
  lorebook(field, link, set, { lorebooks, linkOf }) {
    const chosen = linkOf(link ? `${link}` : "");
    const missing = chosen && !lorebooks.includes(chosen) ? [[chosen, `${chosen} (not in your library)`]] : [];
    return select(field, [["", "None"], ...missing, ...lorebooks.map((name) => [name, name])], chosen, set);
  },
  text: (field, value, set) => labelled(field, textarea(value ?? "", set)),
  tick(field, value, set) {
    const checked = (value ?? field.standard) === true;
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
        const changed = () => {
          title.data = entryTitle(entry);
          replace(entry);
        };
        return folded(title, () => [...drawFields(field.fields(entry), entry, changed), remove]);
      },
    }),
  nested(field, value, set) {
    const inner = value ?? {};
    const size = inner.entries?.length;
    const summary = size ? `${field.label} (${size})` : field.label;
    return folded(summary, () => drawFields(field.fields, inner, () => set(inner)));
  },
};

const valueOf = (field, object) => (field.get ? field.get(object) : readPath(object, field.key));

/**
 * A field has a `key`, which is a path in `object`, or its own `get` and `set`. `onChange` gets the
 * first part of the key that has changed. `links` has what a link to a lorebook needs.
 */
export function drawFields(fields, object, onChange, links) {
  return fields.map((field) => {
    if (field.type === "group") {
      const isOpen = Boolean(field.opensWhenSet) && field.fields.some((each) => ![undefined, null, false, ""].includes(valueOf(each, object)));
      return folded(field.label, () => drawFields(field.fields, object, onChange, links), isOpen);
    }
    const set = (value) => {
      if (field.set) field.set(object, value);
      else writePath(object, field.key, value);
      onChange(field.key?.split(".")[0]);
    };
    return TYPES[field.type](field, valueOf(field, object), set, links);
  });
}
