// A reply as its tokens, tinted by how unlikely each was. A token opens its alternatives.

import { make } from "../dom.js";
import { openMenu } from "../menu.js";
import { percent, piece } from "./pieces.js";

const HELP = "A stronger tint means a lower probability. Choose a token to see its alternatives.";

export function alternative([, text, odds], isChosen) {
  const line = make("span", { className: "alternative" }, piece(text), make("span", {}, isChosen && "✓ ", percent(odds)));
  line.style.setProperty("--odds", odds);
  return line;
}

/** `actions` has `onSelect(position)` and `onBranch(position, tokenId)`. Without the second, no menu opens. */
export function inspector({ given, tokens, selected = 0 }, { onSelect, onBranch }) {
  const spans = tokens.map(([text, [[, name, odds]]]) => {
    const span = make("span", { role: "option", tabIndex: -1, className: text ? "" : "silent" }, text || name);
    span.ariaLabel = `${text.trim() || JSON.stringify(name)}, ${percent(odds)}`;
    span.title = percent(odds);
    span.style.setProperty("--surprise", 1 - Math.sqrt(odds));
    return span;
  });
  let current = selected;
  spans[current].tabIndex = 0;

  const select = (position) => {
    Object.assign(spans[current], { tabIndex: -1, ariaSelected: false });
    current = Math.min(Math.max(position, 0), spans.length - 1);
    Object.assign(spans[current], { tabIndex: 0, ariaSelected: true }).focus();
    onSelect(current);
  };
  const offer = () => {
    const [position, options] = [current, tokens[current][1]];
    const ranked = options.toSorted(([, , a], [, , b]) => b - a);
    const item = (option) => [alternative(option, option === options[0]), () => onBranch(position, option[0])];
    openMenu(spans[position], ranked.map(item));
  };

  const list = make("div", { className: "tokens", role: "listbox", ariaLabel: "Tokens", ariaOrientation: "horizontal", dir: "auto" }, given, spans);
  list.onclick = ({ target }) => {
    if (!spans.includes(target)) return;
    select(spans.indexOf(target));
    if (onBranch) offer();
  };
  list.onkeydown = (event) => {
    const next = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity }[event.key];
    if (next !== undefined) select(next);
    else if (["Enter", " "].includes(event.key)) event.target.click();
    else return;
    event.preventDefault();
  };
  return make("div", { className: "inspector" }, list, make("p", { className: "hint" }, HELP));
}
