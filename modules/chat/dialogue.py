"""Everything in a chat that involves the model: sending, retrying, continuing and their like."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from ..boundary import Image
from ..errors import BadInput, ContextOverflow
from ..generation.budget import reply_room
from ..generation.generate import Prompt, Request
from ..generation.lease import Lease
from ..generation.manager import ModelManager
from ..owners import Owner
from ..store.chats import ChatStore
from ..store.records import Chat, ChatSettings, Content, Message, ReplyDetails, Role, text_parts
from .places import Place, Places
from .prompts import ChatPrompt, Conversation
from .running import RunningReplies
from .staging import Staging, checked
from .traces import forced_ids, require_author, start_at
from .turns import Turn, begun, turns_of

# Asked to go on from a finished text, a model would mostly end it again at once.
MIN_CONTINUATION_TOKENS = 3
Images = tuple[Image, ...]
BLANK = Content(role="assistant", parts=())


def starting_with(words: str) -> Content:
    """A space at the end would be the first half of the next word's token."""
    parts = text_parts(words.rstrip(" ")) if words.strip() else ()
    return Content(
        role="assistant", parts=parts, details=ReplyDetails(start=words if parts else "")
    )


def growing(start: Content, settings: ChatSettings) -> Content:
    details = start.details.model_copy(
        update={"preset": settings.preset, "output_kind": settings.output_kind}
    )
    return start.model_copy(update={"state": "streaming", "details": details})


def require_text(text: str) -> None:
    if not text.strip():
        raise BadInput("Type a message first.", "text")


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
        self.places = Places(store, running, staging)

    def send(
        self,
        owner: Owner,
        place: Place,
        settings: ChatSettings,
        text: str,
        start: str = "",
        images: Images = (),
    ) -> str:
        """Without a text, the model just takes a turn. Returns the chat's id."""
        self._check(settings)
        self._check_length(owner, place, settings, text, start, images)
        with self.places.end_of(owner, place, settings) as (chat, tree, parent_id):
            if text.strip() or images:
                parent_id = self.places.add(chat, parent_id, "user", text, images).id
            reply = tree.append(parent_id, growing(starting_with(start), settings))
        self._write(chat, reply, settings)
        return chat.id

    def begin(self, owner: Owner, place: Place, settings: ChatSettings) -> str:
        """Store a chat that has only its greetings, so that they can be changed."""
        with self.places.end_of(owner, place, settings) as (chat, _, _):
            return chat.id

    def insert(
        self,
        owner: Owner,
        place: Place,
        settings: ChatSettings,
        role: Role,
        text: str,
        images: Images = (),
    ) -> str:
        """Add a message that gets no reply. Returns the chat's id."""
        if not images:
            require_text(text)
        elif role != "user":
            raise BadInput("Only your own messages can have images.", "images")
        with self.places.end_of(owner, place, settings) as (chat, _, parent_id):
            return self.places.add(chat, parent_id, role, text, images).chat_id

    def resend(
        self, owner: Owner, chat_id: str, message_id: int, settings: ChatSettings, text: str
    ) -> None:
        """Another version of a message, with a reply of its own. The old one keeps its branch."""
        require_text(text)
        self._check(settings)
        self._check_length(owner, Place(chat_id), settings, text)
        with self.places.end_of(owner, Place(chat_id), settings) as (chat, tree, _):
            old = tree[message_id]
            new = self.places.add(chat, old.parent_id, old.role, text, old.images)
            reply = tree.append(new.id, growing(BLANK, settings))
        self._write(chat, reply, settings, hidden=old.id)

    def retry(self, owner: Owner, chat_id: str, message_id: int, settings: ChatSettings) -> None:
        """Another version of a reply; for any other message, another reply to it."""
        self._check(settings)
        with self.places.end_of(owner, Place(chat_id), settings) as (chat, tree, _):
            old = tree[message_id]
            parent_id = old.parent_id if old.role == "assistant" else old.id
            reply = tree.append(parent_id, growing(starting_with(old.details.start), settings))
        self._write(chat, reply, settings, hidden=old.id)

    def go_on(self, owner: Owner, chat_id: str, message_id: int, settings: ChatSettings) -> None:
        """Continue a message, as a new version of it."""
        self._check(settings)
        with self.places.end_of(owner, Place(chat_id), settings) as (chat, tree, _):
            [old] = self._running.freshest([tree[message_id]])
            reply = tree.append(
                old.parent_id, growing(Content(role=old.role, parts=old.parts), settings)
            )
        self._write(chat, reply, settings, hidden=old.id, min_tokens=MIN_CONTINUATION_TOKENS)

    def branch(
        self,
        owner: Owner,
        chat_id: str,
        message_id: int,
        settings: ChatSettings,
        position: int,
        token: int,
    ) -> None:
        """A new version of a reply, which takes another token at this position and goes on."""
        self._check(settings)
        status = self._models.status()
        with self.places.end_of(owner, Place(chat_id), settings) as (chat, tree, _):
            old = tree[message_id]
            start = start_at(old, position, token)
            require_author(start, status.loading or status.name)
            reply = tree.append(old.parent_id, growing(start, settings))
        self._write(chat, reply, settings, hidden=old.id)

    def request_at(
        self, owner: Owner, chat_id: str, message_id: int, settings: ChatSettings, position: int
    ) -> Request:
        """For the token that a reply has at this position."""
        with self._store.opened(owner, chat_id) as (chat, tree):
            message = tree[message_id]
            history = tree.branch(message.parent_id)
        return self._request(chat, history, start_at(message, position), settings)

    def request_for_draft(
        self,
        owner: Owner,
        place: Place,
        settings: ChatSettings,
        text: str,
        start: str = "",
        images: Images = (),
    ) -> Request:
        """Exactly what `send` would ask of the model."""
        draft, unfinished = Turn("user", text, images=images), begun(starting_with(start))
        conversation = self.places.conversation(owner, place, settings, draft, unfinished)
        return self._staging(owner).request(conversation, settings)

    def next_prompt(
        self,
        owner: Owner,
        place: Place,
        settings: ChatSettings,
        text: str,
        start: str = "",
        images: Images = (),
    ) -> ChatPrompt:
        self._check(settings)
        request = self.request_for_draft(owner, place, settings, text, start, images)
        with self._models.lease() as model:
            return cast(ChatPrompt, request.build_prompt(model))

    def impersonation(
        self, owner: Owner, place: Place, settings: ChatSettings, start: str
    ) -> Request:
        """For the user's next message. It is only a draft, so nothing is stored."""
        self._check(settings)
        nothing, unfinished = Turn("user", ""), Turn("user", start)
        conversation = self.places.conversation(owner, place, settings, nothing, unfinished)
        request = self._staging(owner).request(conversation, settings)
        return replace(request, min_tokens=MIN_CONTINUATION_TOKENS)

    def _request(
        self, chat: Chat, history: list[Message], start: Content, settings: ChatSettings
    ) -> Request:
        staging = self._staging(chat.owner)
        scene = staging.scene(chat.character, settings)
        request = staging.request(Conversation(turns_of(history), scene, begun(start)), settings)

        def build(model: Lease) -> Prompt:
            require_author(start, model.name)
            return request.build_prompt(model)

        return replace(request, build_prompt=build, forced=forced_ids(start))

    def _write(
        self,
        chat: Chat,
        reply: Message,
        settings: ChatSettings,
        hidden: int | None = None,
        min_tokens: int = 0,
    ) -> None:
        """Replies under `hidden` stop: their branch goes out of sight, and so does their Stop."""

        def request_for(history: list[Message]) -> Request:
            return replace(self._request(chat, history, reply, settings), min_tokens=min_tokens)

        if hidden and self._running.of(chat):
            self._running.stop(chat, self._store.tree(chat).subtree_ids(hidden))
        self._running.start(chat, reply, request_for)

    def _check(self, settings: ChatSettings) -> None:
        checked(settings)
        self._running.require_model()

    def _check_length(
        self,
        owner: Owner,
        place: Place,
        settings: ChatSettings,
        text: str,
        start: str = "",
        images: Images = (),
    ) -> None:
        """Refuse a message before it is stored, while the page still holds it as a draft."""
        if not (text.strip() or images) or not self._models.status().ready:
            return  # the reply waits for the model, and reports any problem itself
        staging = self._staging(owner)
        scene = staging.scene(self.places.character(owner, place), settings)
        alone = Conversation([Turn("user", text, images=images)], scene, Turn("assistant", start))
        with self._models.lease() as model:
            size, info = len(staging.fitted(alone, settings)(model).tokens), model.info
        if reply_room(info, size) < 1:
            raise ContextOverflow(
                f"This message is too long: it makes a prompt of {size:,} tokens, "
                f"and the context holds {info.context_length:,}. Shorten it, or send it in parts.",
                "text",
            )
