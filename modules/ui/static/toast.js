// Short notes that go away by themselves.

import { button, byId, make } from "./dom.js";

const SHOW_MS = 15_000;
const MOST_AT_ONCE = 3;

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

export const toastError = (error) => toast(error.message);

export const dismissToasts = () => byId("toasts").replaceChildren();
