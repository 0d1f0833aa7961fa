// What a model is called on the page.

import { get } from "./server.js";

let knownNames = [];

const lastPart = (name) => name.split("/").at(-1);

export function setModelNames(names) {
  knownNames = [...names];
}

/** For the start, when a chat may be drawn before the top bar is. The top bar reports errors. */
export async function fetchModelNames() {
  const status = await get("models").catch(() => null);
  if (status) setModelNames(status.installed);
}

/** Returns the last part of a model's name, or all of it if another model has that part too. */
export function modelLabel(name) {
  const isShared = knownNames.some((other) => other !== name && lastPart(other) === lastPart(name));
  return isShared ? name : lastPart(name);
}
