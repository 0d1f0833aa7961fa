// The chat on show. The server is the truth: each action answers with the branch to draw.

import { Composer } from "./composer.js";
import { byId } from "./dom.js";
import { ReplyStreams } from "./reply-streams.js";
import { NOT_ANSWERING, get, post } from "./server.js";
import { Transcript } from "./transcript.js";

const RECONNECT_MS = 1500;
const CONNECTION_LOST = "The connection to Inglenook is lost. Reconnecting…";

export class Conversation {
  /** Null for a new chat, which is stored with its first message. */
  id = null;
  character = null;
  // Counts changes of chat and actions, so that a slow answer cannot undo a newer one.
  #turn = 0;
  #visit = 0;
  #contextLength = null;
  #disconnected = false;
  #settings;
  #events;

  #composer = new Composer({
    onSend: (text, onStored) => this.#send(text, onStored),
    onStop: () => this.stop(),
  });
  #transcript = new Transcript({
    retry: (id) => this.#reporting(this.#write(id, "retry").then(() => this.focus())),
    edit: (id, text) => this.#write(id, "edit", { text }).then(() => this.focus()),
    showVersion: (id) => this.#reporting(this.#act(this.#path(id, "show"))),
  });
  #streams = new ReplyStreams({
    onGrowth: (id, update) => this.#grow(id, update),
    onEnd: (message) => this.#end(message),
    onLost: () => this.#reconnect(),
  });

  /** `settings()` gives the sampling to use. `events` has `onShown(chat)` and `onActivity()`. */
  constructor(settings, events) {
    this.#settings = settings;
    this.#events = events;
  }

  startNew(character) {
    this.#leaveFor(null);
    const greeting = { id: 0, role: "assistant", state: "done", details: {} };
    const messages = character?.greeting ? [{ ...greeting, ...character.greeting }] : [];
    this.#show({ id: null, character, messages });
  }

  startNewInPlaceOf(deletedId) {
    this.startNew(null);
    this.#composer.rescueDraftOf(deletedId);
  }

  /** Resolves to the chat, or to null if another was opened in the meantime. */
  async open(id) {
    const turn = ++this.#turn;
    const chat = await get(`chats/${encodeURIComponent(id)}`);
    if (turn !== this.#turn) return null;
    this.#leaveFor(id);
    this.#show(chat);
    return chat;
  }

  /** Catch up with what other tabs have done. */
  async refresh() {
    this.#composer.withdrawProblem(NOT_ANSWERING);
    if (!this.id) return;
    const turn = this.#turn;
    const chat = await get(`chats/${this.id}`);
    if (turn === this.#turn) this.#show(chat);
  }

  stop() {
    const reply = this.#growing.at(-1);
    if (reply) this.#reporting(post(this.#path(reply.id, "stop")));
  }

  setContextLength(length) {
    this.#contextLength = length;
    this.#showUsage();
  }

  showProblem(text) {
    this.#composer.showProblem(text);
  }

  focus() {
    this.#composer.focus();
  }

  get #growing() {
    return this.#transcript.messages.filter(({ state }) => state === "streaming");
  }

  #path(messageId, action) {
    return `chats/${this.id}/messages/${messageId}/${action}`;
  }

  #leaveFor(id) {
    this.#turn++;
    this.#visit++;
    this.#composer.useDraftOf(id);
    this.#composer.showProblem("");
    this.#transcript.followNewest();
  }

  async #send(text, onStored) {
    const path = this.id ? this.#path(this.#transcript.messages.at(-1).id, "answer") : "chats";
    const body = { text, character: this.character?.id, settings: this.#settings() };
    await this.#act(path, body, onStored);
    this.#transcript.followNewest();
  }

  async #write(messageId, action, body) {
    await this.#act(this.#path(messageId, action), { ...body, settings: this.#settings() });
    this.#transcript.followNewest();
  }

  async #act(path, body, onStored) {
    const visit = this.#visit;
    this.#composer.showProblem("");
    const chat = await post(path, body);
    onStored?.();
    if (visit === this.#visit) {
      this.#turn++;
      this.#composer.useDraftOf(chat.id, { keepText: true });
      this.#show(chat);
    }
    this.#events.onActivity();
  }

  #reporting(promise) {
    return promise.catch((error) => this.showProblem(error.message));
  }

  #show(chat) {
    this.id = chat.id;
    this.character = chat.character;
    this.#transcript.show(chat.id, chat.messages, chat.character?.name);
    const growing = this.#growing.map(({ id }) => id);
    this.#streams.follow(chat.id, growing);
    this.#composer.setReplying(growing.length > 0);
    this.#showUsage();
    this.#events.onShown(chat);
  }

  #grow(id, update) {
    this.#transcript.view(id).grow(update);
    this.#showUsage();
  }

  #end(message) {
    this.#transcript.view(message.id).show(message, this.character?.name);
    this.#composer.setReplying(this.#growing.length > 0);
    this.#showUsage();
    byId("announcer").textContent = message.details.ending ?? "The reply has ended.";
    this.#events.onActivity();
  }

  #showUsage() {
    const { details } = this.#transcript.messages.findLast((m) => m.details.prompt_tokens) ?? {};
    const used = details ? details.prompt_tokens + details.completion_tokens : 0;
    this.#composer.showContext(used, this.#contextLength ?? details?.context_length);
    this.#transcript.markContextStart(details?.context_starts_at);
  }

  async #reconnect() {
    if (this.#disconnected) return;
    this.#disconnected = true;
    while (this.#disconnected) {
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
      try {
        await this.refresh();
        this.#disconnected = false;
        this.showProblem("");
        this.#events.onActivity();
      } catch (error) {
        this.#disconnected = !error.code;
        this.showProblem(error.code ? error.message : CONNECTION_LOST);
      }
    }
  }
}
