// A character's picture, or else its initial on a colour of its own.

import { make } from "../dom.js";

export function avatar(name, picture) {
  if (picture) return make("img", { className: "avatar", src: picture, alt: "", loading: "lazy" });
  const letters = [...name.trim()];
  const hue = letters.reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  const initial = make("span", { className: "avatar", ariaHidden: true }, letters[0]?.toUpperCase() ?? "?");
  initial.style.setProperty("--hue", hue);
  return initial;
}
