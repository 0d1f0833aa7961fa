// What this browser remembers. If its storage is full or switched off, values last until a reload.

const unsaved = new Map();

export function recall(key) {
  if (unsaved.has(key)) return unsaved.get(key);
  try {
    return JSON.parse(localStorage.getItem(`inglenook.${key}`));
  } catch {
    return null;
  }
}

/** Null forgets. */
export function remember(key, value) {
  try {
    if (value === null) localStorage.removeItem(`inglenook.${key}`);
    else localStorage.setItem(`inglenook.${key}`, JSON.stringify(value));
    unsaved.delete(key);
  } catch {
    unsaved.set(key, value);
  }
}
