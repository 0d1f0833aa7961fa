"""What a person can do in a chat. Every call names its caller, and sees only that owner's chats."""

import textwrap
import threading
from dataclasses import asdict, dataclass

from ..errors import BadInput, ContextOverflow, NoModel
from ..generation.budget import reply_room
from ..generation.manager import ModelManager
from ..library.characters import Character
from ..owners import Owner
from ..params import parse_sampling
from ..store.chats import ChatStore
from ..store.records import Chat, ChatCharacter, ChatSettings, Message
from .prompts import Conversation
from .replies import Reply
from .templates import Turn
from .tree import MessageTree

TITLE_LENGTH = 60
INTERRUPTED = "The server stopped before this reply was finished."


@dataclass(frozen=True)
class OpenChat:
    chat: Chat
    tree: MessageTree


class ChatService:
    def __init__(self, store: ChatStore, models: ModelManager) -> None:
        self._store = store
        self._models = models
        self._replies: dict[int, Reply] = {}
        store.end_unfinished(INTERRUPTED)

    def recent(self, owner: Owner, limit: int) -> list[Chat]:
        return self._store.recent(owner, limit)

    def open(self, owner: Owner, chat_id: str) -> OpenChat:
        live = dict(self._replies)
        with self._store.atomically():
            chat = self._store.get(owner, chat_id)
            saved = self._store.messages(chat)
        return OpenChat(chat, MessageTree(live[m.id].message if m.id in live else m for m in saved))

    def start(
        self, owner: Owner, text: str, character: Character | None, settings: ChatSettings
    ) -> Chat:
        """A chat is stored with its first message, so there are no empty ones."""
        persona = ChatCharacter(**asdict(character)) if character else None
        self._check(text, persona, settings)
        with self._store.atomically():
            chat = self._store.create(owner, _title(text), persona)
            parent_id = None
            if character and character.greeting:
                parent_id = self._store.append(chat, None, "assistant", character.greeting).id
            reply = self._add_turn(chat, parent_id, text, settings)
        self._write(chat, reply, settings)
        return chat

    def send(
        self, owner: Owner, chat_id: str, last_seen: int, text: str, settings: ChatSettings
    ) -> None:
        """Add to the branch that the caller sees, behind whatever another tab has added to it."""
        chat = self._store.get(owner, chat_id)
        self._check(text, chat.character, settings)
        with self._store.atomically():
            parent = self.open(owner, chat_id).tree.newest_under(last_seen)
            reply = self._add_turn(chat, parent.id, text, settings)
        self._write(chat, reply, settings)

    def edit(
        self, owner: Owner, chat_id: str, message_id: int, text: str, settings: ChatSettings
    ) -> None:
        """Send another version of a user's message. The old one keeps its branch."""
        opened = self.open(owner, chat_id)
        original = opened.tree[message_id]
        if original.role != "user":
            raise BadInput("Only your own messages can be edited.")
        self._check(text, opened.chat.character, settings)
        with self._store.atomically():
            reply = self._add_turn(opened.chat, original.parent_id, text, settings)
        self._stop_replies_from(original, opened.tree)
        self._write(opened.chat, reply, settings)

    def retry(self, owner: Owner, chat_id: str, message_id: int, settings: ChatSettings) -> None:
        """Write another version of a reply. The old one keeps its branch."""
        opened = self.open(owner, chat_id)
        original = opened.tree[message_id]
        if original.role != "assistant" or original.parent_id is None:
            raise BadInput("Only a reply can be retried.")
        parse_sampling(settings.sampling)
        with self._store.atomically():
            reply = self._add_turn(opened.chat, original.parent_id, None, settings)
        self._stop_replies_from(original, opened.tree)
        self._write(opened.chat, reply, settings)

    def show_version(self, owner: Owner, chat_id: str, message_id: int) -> None:
        self._store.set_head(self.open(owner, chat_id).tree.newest_under(message_id))

    def configure(self, owner: Owner, chat_id: str, settings: ChatSettings) -> None:
        parse_sampling(settings.sampling)
        self._store.set_settings(self._store.get(owner, chat_id), settings)

    def delete(self, owner: Owner, chat_id: str) -> None:
        chat = self._store.get(owner, chat_id)
        self._store.delete(chat)
        for reply in list(self._replies.values()):
            if reply.message.chat_id == chat.id:
                reply.stop()

    def live_reply(self, owner: Owner, chat_id: str, message_id: int) -> Reply | None:
        chat = self._store.get(owner, chat_id)
        reply = self._replies.get(message_id)
        return reply if reply and reply.message.chat_id == chat.id else None

    def close(self, timeout: float = 1) -> None:
        """Stop every reply, and give each a moment to save its last words."""
        replies = list(self._replies.values())
        for reply in replies:
            reply.stop(INTERRUPTED)
        for reply in replies:
            reply.finished.wait(timeout)

    def _check(self, text: str, character: ChatCharacter | None, settings: ChatSettings) -> None:
        """Refuse a message before it is stored, while the page still holds it as a draft."""
        if not text.strip():
            raise BadInput("Type a message first.", "text")
        parse_sampling(settings.sampling)
        status = self._models.status()
        if not status.name and not status.loading:
            raise NoModel("Choose a model first, from the list at the top.")
        if not status.ready:
            return  # the reply waits for the model, and reports any problem itself
        lease = self._models.lease()
        try:
            prompt = Conversation([Turn("user", text)], character).whole_prompt(lease.backend)
        finally:
            lease.release()
        info = lease.backend.info
        if reply_room(info, len(prompt.tokens)) < 1:
            raise ContextOverflow(
                f"This message is too long: it makes a prompt of {len(prompt.tokens):,} tokens, "
                f"and the context holds {info.context_length:,}. Shorten it, or send it in parts.",
                "text",
            )

    def _stop_replies_from(self, replaced: Message, tree: MessageTree) -> None:
        """Their branch is about to go out of sight, and with it their Stop button."""
        for message in tree.subtree(replaced.id):
            if reply := self._replies.get(message.id):
                reply.stop()

    def _add_turn(
        self, chat: Chat, parent_id: int | None, text: str | None, settings: ChatSettings
    ) -> Message:
        """Store the user's message, if there is a new one, and an empty reply to it."""
        self._store.set_settings(chat, settings)
        if text is not None:
            parent_id = self._store.append(chat, parent_id, "user", text).id
        return self._store.append(chat, parent_id, "assistant", "", "streaming")

    def _write(self, chat: Chat, message: Message, settings: ChatSettings) -> None:
        reply = self._replies[message.id] = Reply(self._store, self._models, chat, message)

        def history() -> list[Message]:
            return self.open(chat.owner, chat.id).tree.branch(message.parent_id)

        def run() -> None:
            reply.run(history, parse_sampling(settings.sampling))
            if reply.saved:  # otherwise this is the only copy of its text
                del self._replies[message.id]

        threading.Thread(target=run, name="reply", daemon=True).start()


def _title(text: str) -> str:
    words = " ".join(text.split())
    # Text without spaces, as Chinese is, has no word to break at.
    shortened = textwrap.shorten(words[: 2 * TITLE_LENGTH], TITLE_LENGTH, placeholder="…")
    return shortened if len(shortened) > TITLE_LENGTH // 2 else words[:TITLE_LENGTH]
