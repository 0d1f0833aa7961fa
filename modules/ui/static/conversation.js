// The chat on show. The server is the truth: each action answers with the stretch of it to draw.

import { go } from "./address.js";
import { Composer } from "./composer.js";
import { byId, plural } from "./dom.js";
import { ReplyStreams } from "./reply-streams.js";
import { NOT_ANSWERING, events, get, post } from "./server.js";
import { showPrompt, showReplyDetails } from "./sheets.js";
import { toast } from "./toast.js";
import { Transcript } from "./transcript.js";

const WRITING_ACTIONS = ["retry", "continue", "resend"];

export class Conversation {
  /** A new chat has no `id` until its first message. Its greetings have the ids -1, -2 and so on. */
  chat = { id: null, messages: [] };
  // Counts changes of chat and actions, so that a slow answer cannot undo a newer one.
  #turn = 0;
  #visit = 0;
  #contextLength = null;
  #page;

  #composer = new Composer({
    send: (draft, onStored) => this.#compose("send", draft, onStored),
    insert: (draft, onStored) => this.#compose("insert", draft, onStored),
    impersonate: (text, signal) => events("composer/impersonate", this.#body({ text }), signal),
    viewPrompt: () => this.viewPrompt(),
    stop: () => this.stop(),
  });
  #transcript = new Transcript({
    act: (action, id) => this.#reporting(this.#actOn(action, id)),
    edit: (action, id, text) => this.#actOn(action, id, { text }),
    showDetails: (message) => showReplyDetails(message, this.#page.library.params),
    load: (around) => this.#reporting(this.#load(around)),
    loadEarlier: (id) => this.#reporting(this.#loadEarlier(id)),
  });
  #streams = new ReplyStreams({
    onGrowth: (id, update) => this.#grow(id, update),
    onEnd: (message) => this.#end(message),
    onProblem: (text) => this.showProblem(text),
    reload: () => this.#load().then(() => this.#page.refreshLists()),
  });

  /** `page` has `settings`, `library`, `shown(chat)` and `refreshLists()`. */
  constructor(page) {
    this.#page = page;
    byId("temporary-notice").querySelector("button").onclick = () => this.#reporting(this.#keep());
  }

  startNew(character, temporary = false) {
    this.#leaveFor(temporary ? "temporary" : "new");
    this.#showGreeting({ id: null, kind: "chat", character, temporary }, -1);
  }

  startNewInPlaceOf(deletedId) {
    this.startNew(null, deletedId.startsWith("temporary"));
    this.#composer.rescueDraftOf(deletedId);
  }

  /** Resolves to the chat, or to null if another was opened in the meantime. */
  async open(id, hit) {
    const turn = ++this.#turn;
    const path = `chats/${encodeURIComponent(id)}`;
    const found = hit && (await post(`${path}/messages/${hit.id}/show`).catch(() => null));
    const chat = found || (await get(path));
    if (turn !== this.#turn) return null;
    this.#leaveFor(id);
    this.#show(chat);
    if (found) this.#transcript.pointOut(hit.id, hit.words);
    return chat;
  }

  /** Something else goes on show. */
  close() {
    this.#turn++;
    this.#visit++;
    this.#streams.follow(null, []);
    this.#composer.stopWriting();
  }

  /** Catch up with what other tabs have done. */
  async refresh() {
    this.#composer.withdrawProblem(NOT_ANSWERING);
    if (this.chat.id && this.#transcript.reachesEnd) await this.#load();
  }

  /** Greetings may name the user, until the chat is stored. */
  async greetAgain() {
    const { id, character } = this.chat;
    if (id || !character) return;
    const turn = this.#turn;
    const query = { name: character.id, persona: this.#page.settings.persona };
    const fresh = await get("characters/greetings", query);
    if (turn === this.#turn) this.#showGreeting({ ...this.chat, character: fresh }, this.chat.head);
  }

  stop() {
    const reply = this.#growing.at(-1);
    if (!this.#composer.stopWriting() && reply) this.#reporting(post(this.#path(reply.id, "stop")));
  }

  viewPrompt() {
    this.#reporting(post("composer/prompt", this.#body(this.#composer.draft)).then(showPrompt));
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
    return `chats/${this.chat.id}/messages/${messageId}/${action}`;
  }

  #body(draft) {
    const { id, head, character, temporary } = this.chat;
    const place = id
      ? { chat_id: id, last_seen: head }
      : { character: character?.id, greeting: -1 - head, temporary };
    return { ...draft, place, settings: this.#page.settings };
  }

  #leaveFor(draftName) {
    this.close();
    this.#composer.useDraftOf(draftName);
    this.#composer.showProblem("");
    this.#transcript.followNewest();
    CSS.highlights?.clear();
  }

  #showGreeting(chat, id) {
    const greetings = chat.character?.greetings ?? [];
    const versions = greetings.map((_, index) => -1 - index);
    const greeting = greetings[-1 - id];
    const common = { id, versions, role: "assistant", state: "done", reasoning: [], details: {} };
    this.#show({ ...chat, head: id, messages: greeting ? [{ ...common, ...greeting }] : [] });
  }

  async #compose(action, draft, onStored) {
    await this.#change(`composer/${action}`, this.#body(draft), { onStored, follow: true });
  }

  async #actOn(action, messageId, body) {
    if (!this.chat.id) {
      if (action === "show") return this.#showGreeting(this.chat, messageId);
      const stored = await this.#change("composer/begin", this.#body());
      if (stored !== this.chat) return;
      messageId = stored.head;
    }
    const [chatId, restore] = [this.chat.id, this.#path(messageId, "restore")];
    const follow = WRITING_ACTIONS.includes(action);
    const path = this.#path(messageId, action);
    const { deleted } = await this.#change(path, { ...body, settings: this.#page.settings }, { follow });
    if (follow) this.focus();
    if (!deleted) return;
    const what = deleted > 1 ? `this version and ${plural(deleted - 1, "message")} after it` : "a message";
    const undo = () => this.#change(restore, {}, { elsewhere: this.chat.id !== chatId });
    toast(`Deleted ${what}.`, undo).querySelector("button").focus();
  }

  async #change(path, body, { onStored, follow, elsewhere } = {}) {
    const visit = this.#visit;
    this.#composer.showProblem("");
    const chat = await post(path, body);
    onStored?.();
    if (visit === this.#visit && !elsewhere) {
      this.#turn++;
      this.#composer.useDraftOf(chat.id, { keepText: true });
      if (follow) this.#transcript.followNewest();
      this.#show(chat);
    }
    this.#page.refreshLists();
    return chat;
  }

  async #load(around) {
    const turn = this.#turn;
    const chat = await get(`chats/${this.chat.id}`, { around });
    if (turn === this.#turn) this.#show(chat);
  }

  async #loadEarlier(id) {
    this.#transcript.showEarlier(await get(this.#path(id, "earlier")));
    this.#showUsage();
  }

  async #keep() {
    const id = await post(`chats/${this.chat.id}/keep`);
    this.#composer.useDraftOf(id, { keepText: true });
    go({ chat: id });
    await this.#page.refreshLists();
  }

  #reporting(promise) {
    return promise.catch((error) => this.showProblem(error.message));
  }

  #show(chat) {
    this.chat = chat;
    this.#transcript.show(chat);
    const growing = this.#growing.map(({ id }) => id);
    this.#streams.follow(chat.id, growing);
    this.#composer.setReplying(growing.length > 0);
    byId("temporary-notice").hidden = !chat.temporary;
    byId("temporary-notice").querySelector("button").hidden = !chat.id;
    this.#showUsage();
    this.#page.shown(chat);
  }

  #grow(id, update) {
    this.#transcript.view(id).grow(update);
    this.#showUsage();
  }

  #end(message) {
    this.#transcript.view(message.id).show(message, this.chat.character);
    this.#composer.setReplying(this.#growing.length > 0);
    this.#showUsage();
    byId("announcer").textContent = message.details.ending ?? "The reply has ended.";
    this.#page.refreshLists();
  }

  #showUsage() {
    const { details } = this.#transcript.messages.findLast((m) => m.details.prompt_tokens) ?? {};
    const used = details ? details.prompt_tokens + details.completion_tokens : 0;
    this.#composer.showContext(used, this.#contextLength ?? details?.context_length);
    this.#transcript.markContextStart(details?.context_starts_at);
  }
}
