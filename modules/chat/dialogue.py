"""Everything in a chat that involves the model: sending, retrying, continuing and their like."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import NonNegativeInt

from ..errors import BadInput, ContextOverflow
from ..generation.budget import reply_room
from ..generation.generate import Request
from ..generation.manager import ModelManager
from ..owners import Owner
from ..params import parse_sampling
from ..store.chats import ChatStore
from ..store.records import (
    TEMPORARY_PREFIX,
    Chat,
    ChatCharacter,
    ChatSettings,
    Content,
    Message,
    Part,
    ReplyDetails,
    Role,
    TextPart,
    text_parts,
)
from ..store.tree import MessageTree
from .prompts import ChatPrompt, Conversation
from .running import RunningReplies
from .staging import Staging
from .titles import title_for
from .turns import Turn

# Asked to go on from a finished text, a model would mostly end it again at once.
MIN_CONTINUATION_TOKENS = 3


@dataclass(frozen=True)
class Place:
    """The end of a chat as a page sees it. A chat is stored with its first message."""

    chat_id: str | None = None
    last_seen: int | None = None
    # For a chat that is not stored yet.
    character: str | None = None
    greeting: NonNegativeInt = 0
    temporary: bool = False

    @property
    def is_temporary(self) -> bool:
        return self.chat_id.startswith(TEMPORARY_PREFIX) if self.chat_id else self.temporary


class Dialogue:
    def __init__(
        self,
        store: ChatStore,
        models: ModelManager,
        running: RunningReplies,
        staging: Callable[[Owner], Staging],
    ) -> None:
        self._store = store
        self._models = models
        self._running = running
        self._staging = staging

    def send(
        self, owner: Owner, place: Place, settings: ChatSettings, text: str, start: str = ""
    ) -> str:
        """Without a text, the model just takes a turn. Returns the chat's id."""
        character = self._character(owner, place)
        self._check(owner, character, settings, text, start)
        with self._store.atomically(place.is_temporary):
            chat, tree, parent_id = self._end_of(owner, place, character, settings)
            if text.strip():
                parent_id = self._add(chat, tree, parent_id, "user", text).id
            # A space at the end would be the first half of the next word's token.
            given = (TextPart(text=start.rstrip(" ")),) if start.strip() else ()
            reply = self._empty_reply(chat, tree, parent_id, settings, given)
        self._write(chat, reply, settings)
        return chat.id

    def begin(self, owner: Owner, place: Place, settings: ChatSettings) -> str:
        """Store a chat that has only its greetings, so that they can be changed."""
        character = self._character(owner, place)
        with self._store.atomically(place.is_temporary):
            return self._end_of(owner, place, character, settings)[0].id

    def insert(
        self, owner: Owner, place: Place, settings: ChatSettings, role: Role, text: str
    ) -> str:
        """Add a message that gets no reply. Returns the chat's id."""
        require_text(text)
        parse_sampling(settings.sampling)
        character = self._character(owner, place)
        with self._store.atomically(place.is_temporary):
            chat, tree, parent_id = self._end_of(owner, place, character, settings)
            self._add(chat, tree, parent_id, role, text)
        return chat.id

    def resend(
        self, owner: Owner, chat_id: str, message_id: int, settings: ChatSettings, text: str
    ) -> None:
        """Another version of a message, with a reply of its own. The old one keeps its branch."""
        require_text(text)
        self._check(owner, self._store.get(owner, chat_id).character, settings, text)
        with self._store.opened(owner, chat_id) as (chat, tree):
            old = tree[message_id]
            new = self._add(chat, tree, old.parent_id, old.role, text)
            reply = self._empty_reply(chat, tree, new.id, settings)
        self._write(chat, reply, settings, hidden=old.id)

    def retry(self, owner: Owner, chat_id: str, message_id: int, settings: ChatSettings) -> None:
        """Another version of a reply; for any other message, another reply to it."""
        self._check(owner, None, settings)
        with self._store.opened(owner, chat_id) as (chat, tree):
            old = tree[message_id]
            parent_id = old.parent_id if old.role == "assistant" else old.id
            reply = self._empty_reply(chat, tree, parent_id, settings)
        self._write(chat, reply, settings, hidden=old.id)

    def go_on(self, owner: Owner, chat_id: str, message_id: int, settings: ChatSettings) -> None:
        """Continue a message, as a new version of it."""
        self._check(owner, None, settings)
        with self._store.opened(owner, chat_id) as (chat, tree):
            [old] = self._running.freshest([tree[message_id]])
            reply = self._empty_reply(chat, tree, old.parent_id, settings, old.parts, old.role)
        self._write(chat, reply, settings, hidden=old.id, min_tokens=MIN_CONTINUATION_TOKENS)

    def impersonation(
        self, owner: Owner, place: Place, settings: ChatSettings, start: str
    ) -> Request:
        """For the user's next message. It is only a draft, so nothing is stored."""
        self._check(owner, None, settings)
        conversation = self._conversation(owner, place, settings, (), Turn("user", start))
        build = self._staging(owner).fitted(conversation, settings)
        sampling = parse_sampling(settings.sampling)
        return Request(build, sampling, owner=owner, min_tokens=MIN_CONTINUATION_TOKENS)

    def next_prompt(
        self, owner: Owner, place: Place, settings: ChatSettings, text: str, start: str = ""
    ) -> ChatPrompt:
        """Exactly what `send` would give the model."""
        self._check(owner, None, settings)
        draft = [Turn("user", text)] if text.strip() else []
        unfinished = Turn("assistant", start.rstrip(" ") if start.strip() else "")
        conversation = self._conversation(owner, place, settings, draft, unfinished)
        with self._models.lease() as model:
            return self._staging(owner).fitted(conversation, settings)(model)

    def _conversation(
        self,
        owner: Owner,
        place: Place,
        settings: ChatSettings,
        draft: Sequence[Turn],
        unfinished: Turn,
    ) -> Conversation:
        staging = self._staging(owner)
        if place.chat_id is None:
            scene = staging.scene(staging.character(place.character), settings)
            turns = [Turn("assistant", text) for text in scene.greetings[place.greeting :][:1]]
        else:
            with self._store.opened(owner, place.chat_id) as (chat, tree):
                turns = _turns(self._running.freshest(tree.branch(_last(chat, tree, place))))
            scene = staging.scene(chat.character, settings)
        return Conversation([*turns, *draft], scene, unfinished)

    def _character(self, owner: Owner, place: Place) -> ChatCharacter | None:
        if place.chat_id:
            return self._store.get(owner, place.chat_id).character
        return self._staging(owner).character(place.character)

    def _end_of(
        self, owner: Owner, place: Place, character: ChatCharacter | None, settings: ChatSettings
    ) -> tuple[Chat, MessageTree, int | None]:
        """Stores the chat if it is new, with each greeting as a version of its first message."""
        if place.chat_id:
            chat = self._store.get(owner, place.chat_id)
            self._store.change(chat, settings=settings)
            tree = self._store.tree(chat)
            return chat, tree, _last(chat, tree, place)
        chat = self._store.create(owner, settings, character, temporary=place.temporary)
        tree = self._store.tree(chat)
        greetings = self._staging(owner).scene(character, settings).greetings
        ids = [tree.add(None, Content(role="assistant", parts=text_parts(g))).id for g in greetings]
        tree.set_head(head_id := ids[min(place.greeting, len(ids) - 1)] if ids else None)
        return chat, tree, head_id

    def _add(
        self, chat: Chat, tree: MessageTree, parent_id: int | None, role: Role, text: str
    ) -> Message:
        if not chat.title:
            self._store.change(chat, title=title_for(text))
        return tree.append(parent_id, Content(role=role, parts=text_parts(text)))

    def _empty_reply(
        self,
        chat: Chat,
        tree: MessageTree,
        parent_id: int | None,
        settings: ChatSettings,
        given: tuple[Part, ...] = (),
        role: Role = "assistant",
    ) -> Message:
        self._store.change(chat, settings=settings)
        details = ReplyDetails(preset=settings.preset)
        return tree.append(
            parent_id, Content(role=role, parts=given, state="streaming", details=details)
        )

    def _write(
        self,
        chat: Chat,
        reply: Message,
        settings: ChatSettings,
        hidden: int | None = None,
        min_tokens: int = 0,
    ) -> None:
        """Replies under `hidden` stop: their branch goes out of sight, and so does their Stop."""
        staging = self._staging(chat.owner)

        def request_for(history: list[Message]) -> Request:
            unfinished = Turn(reply.role, reply.text, reply.reasoning)
            conversation = Conversation(
                _turns(history), staging.scene(chat.character, settings), unfinished
            )
            build, sampling = (
                staging.fitted(conversation, settings),
                parse_sampling(settings.sampling),
            )
            return Request(build, sampling, owner=chat.owner, min_tokens=min_tokens)

        if hidden and self._running.of(chat):
            self._running.stop(chat, self._store.tree(chat).subtree_ids(hidden))
        self._running.start(chat, reply, request_for)

    def _check(
        self,
        owner: Owner,
        character: ChatCharacter | None,
        settings: ChatSettings,
        text: str = "",
        start: str = "",
    ) -> None:
        """Refuse a message before it is stored, while the page still holds it as a draft."""
        parse_sampling(settings.sampling)
        self._running.require_model()
        if not text.strip() or not self._models.status().ready:
            return  # the reply waits for the model, and reports any problem itself
        staging = self._staging(owner)
        alone = Conversation(
            [Turn("user", text)], staging.scene(character, settings), Turn("assistant", start)
        )
        with self._models.lease() as model:
            size, info = len(staging.fitted(alone, settings)(model).tokens), model.backend.info
        if reply_room(info, size) < 1:
            raise ContextOverflow(
                f"This message is too long: it makes a prompt of {size:,} tokens, "
                f"and the context holds {info.context_length:,}. Shorten it, or send it in parts.",
                "text",
            )


def require_text(text: str) -> None:
    if not text.strip():
        raise BadInput("Type a message first.", "text")


def _last(chat: Chat, tree: MessageTree, place: Place) -> int | None:
    """The branch that the caller sees, with whatever another tab has added to it."""
    if place.last_seen is None or not tree.messages([place.last_seen]):
        return chat.head_id
    return tree.subtree_ids(place.last_seen)[-1]


def _turns(messages: list[Message]) -> list[Turn]:
    return [Turn(m.role, text, message_id=m.id) for m in messages if (text := m.text)]
