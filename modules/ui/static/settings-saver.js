// Saves chats' settings after a pause, and tries again for as long as the server is away.

import { post } from "./server.js";

const PAUSE_MS = 250;
const RETRY_MS = 2000;

export class SettingsSaver {
  // By the chat's id: its newest settings that the server lacks.
  #unsaved = new Map();
  #timer = null;
  #saving = Promise.resolve();
  #onError;

  constructor(onError) {
    this.#onError = onError;
  }

  saveSoon(chatId, settings) {
    this.#unsaved.set(chatId, settings);
    this.#flushAfter(PAUSE_MS);
  }

  /** Resolves once every change so far has been saved, or has failed. */
  flush() {
    this.#saving = this.#saving.then(() => this.#saveAll());
    return this.#saving;
  }

  #flushAfter(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.flush(), delay);
  }

  async #saveAll() {
    for (const [chatId, settings] of [...this.#unsaved]) {
      try {
        await post(`chats/${chatId}/settings`, { settings });
      } catch (error) {
        this.#onError(error);
        // Only a refusal from the server has a code.
        if (!error.code) return this.#flushAfter(RETRY_MS);
      }
      if (this.#unsaved.get(chatId) === settings) this.#unsaved.delete(chatId);
    }
  }
}
