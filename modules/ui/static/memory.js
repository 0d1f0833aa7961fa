// What this browser remembers. If its storage is full or switched off, values last until a reload.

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
export function recall(key) {
  if (unsaved.has(key)) return unsaved.get(key);
  try {
    return read("sessionStorage", key) ?? read("localStorage", key);
  } catch {
    return null;
  }
}

/** Null forgets. Returns false if the browser had no room for it. */
export function remember(key, value) {
  // A browser keeps its storage on disk.
  if (key.includes(".temporary")) return Boolean(unsaved.set(key, value));
  try {
    write("sessionStorage", key, value);
    write("localStorage", key, value);
    unsaved.delete(key);
    return true;
  } catch {
    unsaved.set(key, value);
    return false;
  }
}
