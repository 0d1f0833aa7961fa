// Finds typed text that nothing on the page leads to any more, and brings it back into view.

import { go } from "./address.js";
import { quote } from "./dom.js";
import { adoptEdits, keepEdit } from "./edit-drafts.js";
import { chatsWithDrafts } from "./message-draft.js";
import { get, post } from "./server.js";
import { chatsWithSummaryDrafts, takeDraft } from "./summary/drafts.js";
import { toast } from "./toast.js";

export const isGone = (error) => error.code === "not_found";

export class UnsentText {
  #composer;
  #transcript;
  #conversation;

  /** `conversation` has `chat()`, `showStored(id)` and `visit()`, which changes with the chat. */
  constructor(composer, transcript, conversation) {
    this.#composer = composer;
    this.#transcript = transcript;
    this.#conversation = conversation;
  }

  /** A message whose answer was lost may be stored, and then it must not stay in the box. */
  async checkLostSend() {
    const { chat, visit, showStored } = this.#conversation;
    const began = visit();
    const id = await this.#composer.findStored().catch(() => null);
    if (!id || began !== visit()) return;
    if (id === chat().id) return showStored(id);
    const open = async () => go({ chat: id });
    toast("Your last message had arrived after all.", open, "Open its chat");
  }

  /** Nothing leads to the draft of a deleted chat, so an empty new chat takes it. */
  async checkOrphanedDrafts() {
    const { chat, visit } = this.#conversation;
    const ids = [...new Set([...chatsWithDrafts(), ...chatsWithSummaryDrafts()])];
    const began = visit();
    if (ids.length === 0 || chat().temporary) return;
    const deleted = await post("composer/deleted-chats", { ids }).catch(() => []);
    if (began !== visit() || chat().id || !this.#composer.isEmpty) return;
    for (const id of deleted) this.rescueFrom(id);
    if (this.#composer.isEmpty) return;
    toast("The draft of a chat that has been deleted is in the message box.");
  }

  /** An unsaved edit whose message is not on show would never be seen again. */
  async checkHiddenEdits() {
    const { chat, visit } = this.#conversation;
    const began = visit();
    const edits = adoptEdits(chat().id);
    for (const edit of edits.filter(({ message }) => !this.#transcript.view(message.id))) {
      const { chatId, id } = edit.message;
      const isDeleted = await get(`chats/${chatId}/messages/${id}`).then(() => false, isGone);
      if (began !== visit()) return;
      if (isDeleted) {
        this.#moveToComposer(edit);
        toast(
          "The message that you were editing has been deleted. Your text is in the message box.",
        );
      } else if (this.#transcript.messages.some(({ text }) => text === edit.text)) {
        // It was resent, and the answer was lost.
        keepEdit(edit.message, null);
      } else {
        const show = async () => go({ chat: chatId, message: id });
        toast(`You have an unsaved edit: ${quote(edit.text) ?? "“”"}`, show, "Show it");
      }
    }
  }

  /** Moves a deleted chat's draft and unsaved edits into the message box. */
  rescueFrom(deletedId) {
    this.#composer.rescueDraftOf(deletedId);
    for (const edit of adoptEdits(deletedId)) this.#moveToComposer(edit);
    const summary = takeDraft(deletedId);
    if (summary) this.#composer.append(summary.text);
  }

  #moveToComposer({ message, text }) {
    this.#composer.append(text);
    keepEdit(message, null);
  }
}
