// One tab's unsent message for one chat.

import { draftNamesAfter, draftsOfOtherTabs, ownDrafts } from "./drafts.js";
import { newKey } from "./once.js";

// Each field is stored apart, so that a keystroke does not write the images again.
const SUFFIXES = { text: "", start: ".start", attached: ".attached", attempt: ".attempt" };
const EMPTY = { text: "", start: "", attached: [], attempt: null };

// The end of an image's data is enough to tell it from the draft's other images.
const fingerprint = (idOrUrl) => idOrUrl.slice(-64);

function contentOf({ text, start, role, images, documents }) {
  return { text, start, role, attached: [...documents, ...images].map(fingerprint) };
}

/** The ids of the chats on the server's disk for which this tab or a closed one has a text. */
export function chatsWithDrafts() {
  return draftNamesAfter("draft.").filter((name) => /^[0-9a-f]+$/.test(name));
}

export class MessageDraft {
  #tab;

  /** A chat that is not stored yet has the id "new" or "temporary". */
  constructor(chatId, tab = ownDrafts) {
    this.chatId = chatId;
    this.#tab = tab;
  }

  get text() {
    return this.#get("text");
  }

  /** The first words of the reply. */
  get start() {
    return this.#get("start");
  }

  get attached() {
    return this.#get("attached");
  }

  /** The last try at sending it, until that is known to have arrived: its `key` and `content`. */
  get attempt() {
    return this.#get("attempt");
  }

  get isEmpty() {
    return !(this.text + this.start).trim() && this.attached.length === 0;
  }

  get inOtherTabs() {
    const drafts = draftsOfOtherTabs().map((tab) => new MessageDraft(this.chatId, tab));
    return drafts.filter((draft) => !draft.isEmpty);
  }

  /** Returns false if the browser had no room for it. */
  write(fields) {
    const kept = Object.entries(fields).map(([field, value]) =>
      this.#tab.set(this.#name(field), value?.length === 0 ? null : value),
    );
    return kept.every(Boolean);
  }

  edit(text, start) {
    const { attempt } = this;
    this.write({ text, start });
    if (attempt && !attempt.isEdited && !text.startsWith(attempt.content.text)) {
      this.write({ attempt: { ...attempt, isEdited: true } });
    }
  }

  /** Adds another draft to this one, and empties that. */
  take(other) {
    const drafts = [this, other];
    // What may have been sent stays in front, where `removeSent` looks for it.
    if (other.attempt && !this.attempt) drafts.reverse();
    const joined = (field, separator) =>
      drafts
        .map((draft) => draft[field])
        .filter(Boolean)
        .join(separator);
    const merged = {
      text: joined("text", "\n\n"),
      start: joined("start", " "),
      attached: drafts.flatMap((draft) => draft.attached),
      attempt: drafts[0].attempt,
    };
    other.write(EMPTY);
    this.write(merged);
  }

  takeFromClosedTabs() {
    for (const other of this.inOtherTabs) {
      // A draft has room for one attempt, so a second one is left to be offered.
      if (!other.#tab.isOpen && !(this.attempt && other.attempt)) this.take(other);
    }
  }

  moveTo(chatId) {
    const old = new MessageDraft(this.chatId);
    this.chatId = chatId;
    this.take(old);
  }

  isLastAttempt(message) {
    return JSON.stringify(this.attempt?.content) === JSON.stringify(contentOf(message));
  }

  /** Records a try at sending `message`. Another try at the same message has the same key. */
  beginAttempt(message) {
    const key = this.isLastAttempt(message) ? this.attempt.key : newKey();
    this.write({ attempt: { key, content: contentOf(message) } });
    return key;
  }

  /** Drops what was sent with this key, but not what has been typed or attached since. */
  removeSent(key) {
    const { text, start, attached, attempt } = this;
    if (attempt?.key !== key) return;
    const sent = attempt.content;
    const holdsSent = text === sent.text || (!attempt.isEdited && text.startsWith(sent.text));
    this.write({
      text: holdsSent ? text.slice(sent.text.length) : text,
      start: start === sent.start ? "" : start,
      attached: attached.filter(({ id, url }) => !sent.attached.includes(fingerprint(id ?? url))),
      attempt: null,
    });
  }

  #name(field) {
    return `draft.${this.chatId}${SUFFIXES[field]}`;
  }

  #get(field) {
    return this.#tab.get(this.#name(field)) ?? EMPTY[field];
  }
}
