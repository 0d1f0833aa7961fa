// Attaches to replies that are being written. A browser allows few connections to one server, so
// none stays open between replies.

import { url } from "./server.js";

const RECONNECT_MS = 1500;
const CONNECTION_LOST = "The connection to Inglenook is lost. Reconnecting…";

export class ReplyStreams {
  #sources = new Map();
  #disconnected = false;
  #handlers;
  #query;

  /** `handlers` has `onGrowth(id, update)`, `onEnd(message)`, `onProblem(text)` and `reload()`. */
  constructor(handlers, query) {
    this.#handlers = handlers;
    this.#query = query;
  }

  /** Follow exactly these messages. */
  follow(chatId, messageIds) {
    const paths = new Map(messageIds.map((id) => [`chats/${chatId}/messages/${id}/events`, id]));
    for (const path of this.#sources.keys()) if (!paths.has(path)) this.#detach(path);
    for (const [path, id] of paths) if (!this.#sources.has(path)) this.#attach(path, id);
  }

  #attach(path, id) {
    const source = new EventSource(url(path, this.#query));
    this.#sources.set(path, source);
    source.onmessage = ({ data }) => {
      const update = JSON.parse(data);
      if (!update.message) return this.#handlers.onGrowth(id, update);
      this.#detach(path);
      this.#handlers.onEnd(update.message);
    };
    source.onerror = () => {
      this.#detach(path);
      this.#reconnect();
    };
  }

  #detach(path) {
    this.#sources.get(path).close();
    this.#sources.delete(path);
  }

  async #reconnect() {
    if (this.#disconnected) return;
    this.#disconnected = true;
    while (this.#disconnected) {
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
      try {
        await this.#handlers.reload();
        this.#disconnected = false;
        this.#handlers.onProblem("");
      } catch (error) {
        this.#disconnected = !error.code;
        this.#handlers.onProblem(error.code ? error.message : CONNECTION_LOST);
      }
    }
  }
}
