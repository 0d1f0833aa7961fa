// The fields of a lorebook entry: every setting that lorebook_scan.py reads.

const IGNORED = "ignored";
// The numbers are SillyTavern's `selectiveLogic`.
const LOGIC = [
  ["0", "One of them must appear too (AND ANY)"],
  ["3", "All of them must appear too (AND ALL)"],
  ["2", "None of them may appear (NOT ANY)"],
  ["1", "At least one must be absent (NOT ALL)"],
  [IGNORED, "They are ignored"],
];
const POSITIONS = [
  ["before_char", "Before the character's description"],
  ["after_char", "After the character's description"],
];

function setExtension(entry, name, value) {
  entry.extensions = { ...entry.extensions, [name]: value };
}

/** Cards have these two settings in two places, and programs differ in which they read. */
const CASE_SENSITIVE = {
  label: "Case-sensitive keys",
  type: "tick",
  get: (entry) => entry.case_sensitive === true || entry.extensions?.case_sensitive === true,
  set(entry, isOn) {
    entry.case_sensitive = isOn;
    setExtension(entry, "case_sensitive", isOn);
  },
};
const POSITION = {
  label: "Position",
  type: "choice",
  choices: POSITIONS,
  get: (entry) => (entry.position === "after_char" ? "after_char" : "before_char"),
  set(entry, position) {
    entry.position = position;
    setExtension(entry, "position", position === "after_char" ? 1 : 0);
  },
};

/** Secondary keys count only while `selective` is on, which the two fields decide together. */
function secondaryKeyFields(entry) {
  const hasKeys = () => entry.secondary_keys?.length > 0;
  const stored = `${entry.extensions?.selectiveLogic}`;
  let logic = ["1", "2", "3"].includes(stored) ? stored : "0";
  if (hasKeys() && !entry.selective) logic = IGNORED;
  const updateSelective = () => {
    entry.selective = hasKeys() && logic !== IGNORED;
  };
  return [
    {
      label: "Secondary keys",
      type: "words",
      get: () => entry.secondary_keys,
      set(_, keys) {
        entry.secondary_keys = keys;
        updateSelective();
      },
    },
    {
      label: "Logic of the secondary keys",
      type: "choice",
      choices: LOGIC,
      get: () => logic,
      set(_, chosen) {
        logic = chosen;
        if (logic !== IGNORED) setExtension(entry, "selectiveLogic", Number(logic));
        updateSelective();
      },
    },
  ];
}

const MORE = [
  { key: "extensions.match_whole_words", label: "Match whole words only", type: "tick" },
  { key: "extensions.exclude_recursion", label: "Other entries cannot trigger it", type: "tick" },
  { key: "extensions.prevent_recursion", label: "It cannot trigger other entries", type: "tick" },
  {
    key: "extensions.scan_depth",
    label: "Scan depth of this entry",
    type: "count",
    help: "Empty means the lorebook's.",
  },
  {
    key: "priority",
    label: "Priority",
    type: "number",
    help: "When the token budget runs out, lower priorities are left out first. Empty means 0.",
  },
];

export const entryFields = (entry) => [
  { key: "comment", label: "Title", type: "line", get: () => entry.comment || entry.name },
  {
    key: "keys",
    label: "Keys",
    type: "words",
    help: 'Separate keys with commas, and put "quotes" around one that has a comma. Any one triggers the entry. /Slashes/ make a regular expression.',
  },
  ...secondaryKeyFields(entry),
  { key: "content", label: "Text", type: "text" },
  POSITION,
  {
    key: "insertion_order",
    label: "Insertion order",
    type: "number",
    help: "Higher goes later in the prompt, and is the last to be left out. Empty means 100.",
  },
  { key: "enabled", label: "Enabled", type: "tick", standard: true },
  { key: "constant", label: "Always in the prompt", type: "tick" },
  CASE_SENSITIVE,
  { label: "Matching and priority", type: "group", fields: MORE, opensWhenSet: true },
];
