// Saves chats' settings after a pause, and tries again for as long as the server is away.
// Each save says what it was based on, so that no tab undoes what another has changed.

import { adoptDrafts, ownDrafts } from "./drafts.js";
import { get, post } from "./server.js";
import { toast } from "./toast.js";

const PREFIX = "chat-settings.";
const PAUSE_MS = 250;
const RETRY_MS = 2000;

export class SettingsSaver {
  // By the chat's id: its newest settings that the server lacks.
  #unsaved = new Map();
  // By the chat's id: its settings as this tab last read or saved them.
  #bases = new Map();
  #timer = null;
  #saving = Promise.resolve();
  #isRetrying = false;
  #onProblem;
  #onMerged;

  /** `onMerged` gets a chat's id, a setting's name and its text, with another tab's added to it. */
  constructor(onProblem, onMerged) {
    this.#onProblem = onProblem;
    this.#onMerged = onMerged;
    for (const chatId of adoptDrafts(PREFIX)) {
      const settings = ownDrafts.get(PREFIX + chatId);
      this.#unsaved.set(chatId, settings);
      this.setBase(chatId, settings.base);
    }
  }

  baseOf(chatId) {
    return this.#bases.get(chatId);
  }

  setBase(chatId, settings) {
    this.#bases.set(chatId, { ...settings, base: undefined });
  }

  saveSoon(chatId, settings) {
    this.#unsaved.set(chatId, settings);
    this.#keepDraft(chatId);
    this.#flushAfter(PAUSE_MS);
  }

  /** Resolves once every change so far has been saved, or has failed. */
  flush() {
    this.#saving = this.#saving.then(() => this.#saveAll());
    return this.#saving;
  }

  /** What the server lacks must outlast a reload. */
  #keepDraft(chatId) {
    const settings = this.#unsaved.get(chatId);
    ownDrafts.set(PREFIX + chatId, settings ? { ...settings, base: this.baseOf(chatId) } : null);
  }

  #flushAfter(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.flush(), delay);
  }

  async #saveAll() {
    for (const [chatId, settings] of [...this.#unsaved]) {
      try {
        await this.#save(chatId, settings);
        if (this.#isRetrying) this.#onProblem("");
        this.#isRetrying = false;
      } catch (error) {
        if (error.code || !this.#isRetrying) this.#onProblem(error.message);
        // Only a refusal from the server has a code.
        this.#isRetrying = !error.code;
        if (this.#isRetrying) return this.#flushAfter(RETRY_MS);
      }
      if (this.#unsaved.get(chatId) === settings) this.#unsaved.delete(chatId);
      this.#keepDraft(chatId);
    }
  }

  async #save(chatId, settings) {
    const base = this.baseOf(chatId);
    try {
      await post(`chats/${chatId}/settings`, { settings: { ...settings, base } });
      this.setBase(chatId, settings);
    } catch (error) {
      if (error.code !== "stale_save") throw error;
      await this.#keepBothTexts(chatId, error);
    }
  }

  /** The server's refusal names the setting whose text would be lost. */
  async #keepBothTexts(chatId, { param: name, message }) {
    const theirs = (await get(`chats/${chatId}`)).settings[name];
    const mine = this.#unsaved.get(chatId);
    const merged = { ...mine, [name]: `${theirs}\n\n${mine[name]}`.trimEnd() };
    this.setBase(chatId, { ...this.baseOf(chatId), [name]: theirs });
    this.saveSoon(chatId, merged);
    this.#onMerged(chatId, name, merged[name]);
    toast(`${message} It now has both texts.`);
    await this.#save(chatId, merged);
  }
}
