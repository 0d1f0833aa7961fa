// Short notes that go away by themselves.

import { button, byId, make } from "./dom.js";

const SHOW_MS = 15_000;
const MOST_AT_ONCE = 3;
// From the topmost down. The dialog for signing in again is meant to cover them.
const DIALOGS = ["dialog", "sheet"];

export function toast(text, undo, label = "Undo") {
  const close = Object.assign(button("icon close", "", () => note.remove()), { ariaLabel: "Dismiss" });
  const takeBack = () => {
    note.remove();
    undo().catch(toastError);
  };
  const note = make("p", {}, make("span", {}, text), undo && button("link", label, takeBack), close);
  const expire = () =>
    note.matches(":hover, :focus-within") ? setTimeout(expire, SHOW_MS) : note.remove();
  setTimeout(expire, SHOW_MS);
  byId("toasts").append(note);
  if (byId("toasts").children.length > MOST_AT_ONCE) byId("toasts").firstChild.remove();
  return note;
}

/** A modal dialog makes all outside it inert, so the toasts move into the topmost open one. */
export function keepToastsInReach() {
  const [toasts, dialogs] = [byId("toasts"), DIALOGS.map(byId)];
  const home = toasts.parentElement;
  const observer = new MutationObserver(() => (dialogs.find(({ open }) => open) ?? home).append(toasts));
  for (const dialog of dialogs) observer.observe(dialog, { attributeFilter: ["open"] });
}

export const toastError = (error) => toast(error.message);

export const dismissToasts = () => byId("toasts").replaceChildren();
