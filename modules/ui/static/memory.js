// What this browser remembers. If its storage is full or switched off, values last until a reload.

const BOTH_STORAGES = ["sessionStorage", "localStorage"];

const unsaved = new Map();
let prefix = "inglenook";

/** People who share a browser must not see each other's drafts. */
export function rememberFor(owner) {
  if (owner !== "local") prefix = `inglenook-${owner}`;
}

// The page for signing in reads the theme too.
const named = (key) => `${key === "dark" ? "inglenook" : prefix}.${key}`;

function read(storage, key) {
  return JSON.parse(window[storage].getItem(named(key)));
}

function write(storage, key, value) {
  if (value === null) window[storage].removeItem(named(key));
  else window[storage].setItem(named(key), JSON.stringify(value));
}

/** What this tab remembered, or else what another did. */
export function recall(key, storages = BOTH_STORAGES) {
  if (unsaved.has(key)) return unsaved.get(key);
  try {
    return storages.map((storage) => read(storage, key)).find((value) => value !== null) ?? null;
  } catch {
    return null;
  }
}

/** Null forgets. Returns false if the browser had no room for it. */
export function remember(key, value, storages = BOTH_STORAGES) {
  // A browser keeps its storage on disk.
  if (key.includes(".temporary")) return Boolean(unsaved.set(key, value));
  try {
    for (const storage of storages) write(storage, key, value);
    unsaved.delete(key);
    return true;
  } catch {
    unsaved.set(key, value);
    return false;
  }
}

const keyOf = (name) => (name?.startsWith(`${prefix}.`) ? name.slice(prefix.length + 1) : null);

/** The keys that have a value, in this storage or in place of it. */
export function rememberedKeys(storage) {
  let stored = [];
  try {
    stored = Object.keys(window[storage]).map(keyOf).filter(Boolean);
  } catch {
    // It is switched off.
  }
  return [...new Set([...stored, ...unsaved.keys()])].filter((key) => unsaved.get(key) !== null);
}

/** `handler` gets the key that another tab has changed. */
export function onChangeElsewhere(handler) {
  addEventListener("storage", ({ key: name }) => keyOf(name) && handler(keyOf(name)));
}
