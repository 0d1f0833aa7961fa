// One pop-up menu at a time.

import { button, byId, make } from "./dom.js";

const MARGIN = 8;
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

/** `items` are `[label, action]`, or null for a dividing line. */
export function openMenu(anchor, items) {
  const menu = byId("menu");
  const entry = ([label, action]) => {
    const choose = () => {
      menu.hidePopover();
      action();
    };
    return Object.assign(button("plain", label, choose), { role: "menuitem" });
  };
  menu.replaceChildren(...items.map((item) => (item ? entry(item) : make("hr"))));
  const entries = [...menu.querySelectorAll("button")];
  menu.ariaLabel = anchor.ariaLabel;
  menu.ontoggle = ({ newState }) => anchor.ariaHasPopup && (anchor.ariaExpanded = newState === "open");
  menu.onkeydown = (event) => {
    const next = entries.indexOf(event.target) + STEPS[event.key];
    if (event.key in STEPS) entries.at(next % entries.length).focus();
    else if (["Escape", "Tab"].includes(event.key)) menu.hidePopover();
    else return;
    event.preventDefault();
  };
  anchor.focus();
  menu.showPopover();

  const { left, top, bottom } = anchor.getBoundingClientRect();
  const fitsBelow = bottom + menu.offsetHeight + MARGIN < innerHeight;
  menu.style.top = `${fitsBelow ? bottom + MARGIN / 2 : Math.max(top - menu.offsetHeight - MARGIN, MARGIN)}px`;
  menu.style.left = `${Math.min(left, innerWidth - menu.offsetWidth - MARGIN)}px`;
  entries[0].focus();
}
