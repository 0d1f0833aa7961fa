// Folds the side panels, and switches the theme.

import { byId } from "./dom.js";
import { recall, remember } from "./memory.js";

// On a smaller screen, a panel is a drawer: it lies over the chat instead of beside it.
const BESIDE_CHAT = {
  chats: matchMedia("(min-width: 800px) and (min-height: 480px)"),
  sampling: matchMedia("(min-width: 1180px)"),
};
const COLUMNS = ["chats-panel", "main", "sampling-panel"];

const isOpen = (panel) => byId("shell").hasAttribute(`data-${panel}-open`);
const covering = () => Object.keys(BESIDE_CHAT).filter((p) => isOpen(p) && !BESIDE_CHAT[p].matches);

function setOpen(panel, open) {
  byId("shell").toggleAttribute(`data-${panel}-open`, open);
  byId("shell").toggleAttribute(`data-${panel}-drawer`, !BESIDE_CHAT[panel].matches);
  byId(`${panel}-toggle`).querySelector("button").setAttribute("aria-expanded", open);
  const [drawer] = covering();
  for (const id of COLUMNS) byId(id).inert = Boolean(drawer) && id !== `${drawer}-panel`;
}

function toggle(panel) {
  const open = !isOpen(panel);
  setOpen(panel, open);
  if (BESIDE_CHAT[panel].matches) remember(`folded.${panel}`, !open);
  else byId(open ? `${panel}-panel` : `${panel}-toggle`).querySelector("button").focus();
}

/** Returns whether there was any to close. */
export function closeCoveringPanels() {
  const panels = covering();
  panels.forEach(toggle);
  return panels.length > 0;
}

/** Moves the focus into the open drawer. Returns whether there is one. */
export function focusDrawer() {
  const [drawer] = covering();
  if (drawer) byId(`${drawer}-panel`).querySelector("button").focus({ preventScroll: true });
  return Boolean(drawer);
}

export function startPanels() {
  for (const [panel, besideChat] of Object.entries(BESIDE_CHAT)) {
    const settle = () => setOpen(panel, besideChat.matches && !recall(`folded.${panel}`));
    besideChat.addEventListener("change", settle);
    settle();
  }
  byId("shell").addEventListener("click", ({ target }) => {
    if (target.dataset.fold) toggle(target.dataset.fold);
    else if (target === byId("shell")) closeCoveringPanels();
  });
}

export function startThemeSwitch() {
  const classes = document.body.classList;
  const systemIsDark = () => matchMedia("(prefers-color-scheme: dark)").matches;
  if (recall("dark") !== null) classes.toggle("dark", recall("dark"));
  byId("theme-switch").onclick = () => {
    const dark = classes.toggle("dark");
    remember("dark", dark === systemIsDark() ? null : dark);
  };
}

export function startPanelTabs() {
  const tabs = [...byId("panel-tabs").querySelector(".switcher").children];
  for (const tab of tabs) {
    tab.onclick = () => {
      byId("shell").dataset.tab = tab.value;
      for (const each of tabs) each.ariaPressed = each === tab;
    };
  }
}

export function showView(name) {
  byId("shell").dataset.shows = name;
  for (const view of document.querySelectorAll("#shell .view")) view.hidden = view.dataset.view !== name;
}
