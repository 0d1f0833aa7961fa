// What has been typed and is not on the server yet. A draft belongs to one tab, so that no tab
// overwrites another's. It is stored where all tabs can read it, so that it outlasts its own.

import { onChangeElsewhere, recall, remember, rememberedKeys } from "./memory.js";
import { newKey } from "./once.js";

const SHARED = ["localStorage"];
const THIS_TAB = ["sessionStorage"];
const HEARTBEAT_MS = 30_000;
// A tab that crashes cannot say so. A browser may run a hidden tab's timers only once a minute.
const SILENCE_MS = 5 * 60_000;
// Release 0.1.0 stored drafts under their bare names.
const BARE_NAME = /^(draft|edit|editor|notebook|prompt|compare)\./;

/** The drafts of one tab, by name. Those of release 0.1.0 have no `tabId`. */
class TabDrafts {
  constructor(tabId) {
    this.tabId = tabId;
  }

  get prefix() {
    return this.tabId ? `drafts.${this.tabId}.` : "";
  }

  get heartbeatKey() {
    return `heartbeat.${this.tabId}`;
  }

  get isOpen() {
    return isRecent(recall(this.heartbeatKey, SHARED));
  }

  get(name) {
    return recall(this.prefix + name, SHARED);
  }

  /** Null forgets. Returns false if the browser had no room for it. */
  set(name, value) {
    return remember(this.prefix + name, value, SHARED);
  }

  /** What follows `start` in each name that begins with it. */
  namesAfter(start) {
    const whole = this.prefix + start;
    const keys = rememberedKeys("localStorage").filter((key) => key.startsWith(whole));
    return keys.map((key) => key.slice(whole.length));
  }

  moveFrom(other, name) {
    const value = other.get(name);
    other.set(name, null);
    this.set(name, value);
  }
}

const isRecent = (time) => Date.now() - time < SILENCE_MS;

export const ownDrafts = new TabDrafts(null);

export function draftsOfOtherTabs() {
  const ids = new Set(new TabDrafts(null).namesAfter("drafts.").map((rest) => rest.split(".")[0]));
  ids.delete(ownDrafts.tabId);
  return [null, ...ids].map((id) => new TabDrafts(id));
}

const draftsOfClosedTabs = () => draftsOfOtherTabs().filter((tab) => !tab.isOpen);

/** Returns this tab's draft of that name. If it has none, it takes over that of a closed tab. */
export function adoptDraft(name) {
  if (ownDrafts.get(name) === null) {
    const closed = draftsOfClosedTabs().find((tab) => tab.get(name) !== null);
    if (closed) ownDrafts.moveFrom(closed, name);
  }
  return ownDrafts.get(name);
}

/** What follows `start` in the names of this tab's drafts, and of those that it could adopt. */
export function draftNamesAfter(start) {
  const tabs = [ownDrafts, ...draftsOfClosedTabs()];
  return [...new Set(tabs.flatMap((tab) => tab.namesAfter(start)))];
}

/** Adopts every draft whose name begins with `start`, and returns the rest of each name. */
export function adoptDrafts(start) {
  return draftNamesAfter(start).filter((rest) => adoptDraft(start + rest) !== null);
}

export function startDrafts() {
  useTabId(recall("tab", THIS_TAB) ?? newKey());
  adoptBareSessionDrafts();
  for (const key of rememberedKeys("localStorage")) {
    if (key.startsWith("heartbeat.") && !isRecent(recall(key, SHARED))) remember(key, null, SHARED);
  }
  setInterval(beat, HEARTBEAT_MS);
  addEventListener("pageshow", beat);
  addEventListener("pagehide", () => remember(ownDrafts.heartbeatKey, null, SHARED));
  onChangeElsewhere((key) => {
    if (key === ownDrafts.heartbeatKey && ownDrafts.isOpen) leaveIdToDuplicate();
  });
}

function beat() {
  remember(ownDrafts.heartbeatKey, Date.now(), SHARED);
}

function useTabId(id) {
  ownDrafts.tabId = id;
  remember("tab", id, THIS_TAB);
  beat();
}

/** A duplicated tab starts with its original's id, and only the original can notice that. */
function leaveIdToDuplicate() {
  const old = new TabDrafts(ownDrafts.tabId);
  useTabId(newKey());
  for (const name of old.namesAfter("")) ownDrafts.moveFrom(old, name);
}

/** Release 0.1.0 kept a tab's drafts in its session, and only the newest where all can read it. */
function adoptBareSessionDrafts() {
  for (const name of rememberedKeys("sessionStorage").filter((key) => BARE_NAME.test(key))) {
    const value = recall(name, THIS_TAB);
    const isNewest = JSON.stringify(value) === JSON.stringify(recall(name, SHARED));
    remember(name, null, isNewest ? [...THIS_TAB, ...SHARED] : THIS_TAB);
    ownDrafts.set(name, value);
  }
}
