// Attaches to replies that are being written. A browser allows few connections to one server, so
// none stays open between replies.

import { url } from "./server.js";

export class ReplyStreams {
  #sources = new Map();
  #handlers;

  /** `handlers` has `onGrowth(id, update)`, `onEnd(message)` and `onLost()`. */
  constructor(handlers) {
    this.#handlers = handlers;
  }

  /** Follow exactly these messages. */
  follow(chatId, messageIds) {
    for (const id of this.#sources.keys()) if (!messageIds.includes(id)) this.#detach(id);
    for (const id of messageIds) if (!this.#sources.has(id)) this.#attach(chatId, id);
  }

  #attach(chatId, id) {
    const source = new EventSource(url(`chats/${chatId}/messages/${id}/events`));
    this.#sources.set(id, source);
    source.onmessage = ({ data }) => {
      const update = JSON.parse(data);
      if (!update.message) return this.#handlers.onGrowth(id, update);
      this.#detach(id);
      this.#handlers.onEnd(update.message);
    };
    source.onerror = () => {
      this.#detach(id);
      this.#handlers.onLost();
    };
  }

  #detach(id) {
    this.#sources.get(id).close();
    this.#sources.delete(id);
  }
}
