"""Raw completion. A notebook is a chat whose branch is the history of one text.

A user's message holds the whole text as it was typed, and a reply holds what the model added.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import takewhile

from ..errors import BadInput, NotFound
from ..generation.models.manager import ModelManager
from ..owners import Owner
from ..params import parse_sampling
from ..store.chats import ChatStore
from ..store.records import Chat, ChatSettings, Content, Message, text_parts
from ..store.titles import title_for
from ..store.tree import MessageTree
from .pipeline import GenerationPipeline, GenerationRequest
from .prompt.notebook_text import build_notebook_prompt
from .prompt.request import NotebookPromptRequest
from .replies.job import ReplyJob
from .replies.message_builder import empty_reply
from .replies.registry import ReplyRegistry
from .requests import MIN_CONTINUATION_TOKENS, notebook_request, saving_cache, validate_settings

# Typing overwrites the last saved text, unless it removes this many characters or more.
LARGE_CHANGE = 20


@dataclass(frozen=True)
class NotebookState:
    """What the page shows of a notebook. A step is one message: a typed text or a reply."""

    chat: Chat
    # The text before the newest step, if that is a reply; otherwise all of it.
    typed: str
    step: Message | None
    versions: list[int]
    redo_id: int | None


@dataclass(frozen=True)
class TokenCount:
    """The length of a notebook's text in tokens, and how much of it fits the context."""

    tokens: int
    context_length: int
    # How many tokens at the start do not fit, and so are left out of the prompt.
    left_out: int


class NotebookJob(ReplyJob):
    """Writes one continuation of a notebook's text."""

    def __init__(
        self,
        pipeline: GenerationPipeline,
        tree: MessageTree,
        message: Message,
        request: GenerationRequest,
    ) -> None:
        super().__init__(pipeline, tree, message)
        self._request = request

    def run(self) -> None:
        self.wait_for_history()
        self.write(self._request)


class Notebooks:
    """Opens, saves and continues notebooks."""

    def __init__(
        self,
        store: ChatStore,
        models: ModelManager,
        pipeline: GenerationPipeline,
        replies: ReplyRegistry,
    ) -> None:
        self._pipeline = pipeline
        self._store = store
        self._models = models
        self._replies = replies

    def open(self, owner: Owner, notebook_id: str) -> NotebookState:
        with self._store.opened(owner, notebook_id) as (chat, tree):
            _require_notebook(chat)
            steps = self._steps(tree, chat.head_id)
            step = steps[-1] if steps else None
            typed = _text(steps[:-1] if step and step.role == "assistant" else steps)
            versions = tree.child_ids(step.parent_id) if step else []
            redo_id = max(tree.child_ids(chat.head_id), default=None)
            return NotebookState(chat, typed, step, versions, redo_id)

    def save(
        self,
        owner: Owner,
        notebook_id: str | None,
        seen: int | None,
        text: str,
        settings: ChatSettings,
        origin: str | None = None,
    ) -> str:
        """Saves a typed text, and returns the notebook's id.

        `seen` is the id of the step that the text was typed over. A new notebook is known by its
        `origin`, so that saving it again after a lost answer makes no second one.
        """
        with self._store.transaction():
            earlier = self._store.find_message(owner, origin) if origin else None
            known_id = notebook_id or (earlier.chat_id if earlier else None)
            if known_id:
                chat = _require_notebook(self._store.get(owner, known_id))
            else:
                chat = self._store.create(owner, settings, kind="notebook")
            tree = self._store.tree(chat)
            steps = self._steps(tree, chat.head_id)
            old = _text(steps)
            parent_id = chat.head_id
            if steps and text == old:
                return chat.id
            # What another tab has saved in the meantime stays as a step that Undo goes back to.
            is_own_typing = steps and steps[-1].id == seen and steps[-1].role == "user"
            if (
                is_own_typing
                and not tree.child_ids(seen)
                and _removed_length(old, text) < LARGE_CHANGE
            ):
                parent_id = steps[-1].parent_id
                tree.remove([steps[-1].id])
            content = Content(role="user", parts=text_parts(text))
            tree.append(parent_id, content, None if known_id else origin)
            if chat.title in ("", title_for(steps[0].text if steps else "")):
                self._store.change(chat, title=title_for(text))
        return chat.id

    def is_stale(self, owner: Owner, notebook_id: str, seen: int, text: str) -> bool:
        """Returns whether `text` lacks something that has been saved since the step `seen`."""
        with self._store.opened(owner, notebook_id) as (chat, tree):
            current = _text(self._steps(tree, chat.head_id))
        return chat.head_id != seen and _removed_length(current, text) > 0

    def go_to(self, owner: Owner, notebook_id: str, step_id: int) -> None:
        """Makes a step the current one, for Undo, Redo or choosing another version."""
        with self._store.opened(owner, notebook_id) as (chat, tree):
            tree.set_head(tree[step_id].id)
        self._replies.stop(chat)

    def generate(self, owner: Owner, notebook_id: str, after: int, settings: ChatSettings) -> None:
        """Continues the text after a step. To retry, pass the step before the last."""
        validate_settings(settings)
        self._models.require_model()
        with self._store.opened(owner, notebook_id) as (chat, tree):
            steps = self._steps(tree, tree[after].id)
            text = _text(steps)
            if not text:
                raise BadInput("Write a beginning first, for the model to continue.", "text")
            self._store.change(
                _require_notebook(chat), settings=settings.merged_into(chat.settings)
            )
            reply = tree.append(after, empty_reply(settings))
        self._replies.stop(chat)
        request = replace(
            notebook_request(owner, text, settings),
            min_tokens=MIN_CONTINUATION_TOKENS,
            grammar_start=_unfinished_output(steps, settings),
        )
        self._replies.start(NotebookJob(self._pipeline, tree, reply, saving_cache(request, chat)))

    def count(self, text: str, settings: ChatSettings) -> TokenCount | None:
        """Counts a text's tokens. Returns None until a model is ready."""
        if not self._models.status().ready:
            return None
        with self._models.lease() as model:
            tokens = model.count_tokens(text, add_special_tokens=True)
            request = NotebookPromptRequest(text, parse_sampling(settings.sampling).max_new_tokens)
            kept = build_notebook_prompt(request, model).tokens
            return TokenCount(tokens, model.info.context_length, tokens - len(kept))

    def _steps(self, tree: MessageTree, last_id: int | None) -> list[Message]:
        """Returns the steps from the last typed text up to `last_id`."""
        return self._replies.with_live_text(tree.steps(last_id))


def _require_notebook(chat: Chat) -> Chat:
    if chat.kind != "notebook":
        raise NotFound("That is a chat, and not a notebook.")
    return chat


def _text(steps: list[Message]) -> str:
    return "".join(step.text for step in steps)


def _unfinished_output(steps: list[Message], settings: ChatSettings) -> str:
    """Returns what the last steps wrote in the current output format without completing it."""

    def is_unfinished(step: Message) -> bool:
        ended_early = step.state != "done" or step.details.ending is not None
        has_same_format = step.details.output_kind == settings.output_kind
        return ended_early and has_same_format and settings.output_kind != "text"

    newest_first = list(takewhile(is_unfinished, reversed(steps)))
    return _text(newest_first[::-1])


def _removed_length(old: str, new: str) -> int:
    """Returns how many characters of `old` lie between the prefix and suffix shared with `new`."""
    prefix = _common_prefix_length(old, new)
    suffix = _common_prefix_length(old[prefix:][::-1], new[prefix:][::-1])
    return len(old) - prefix - suffix


def _common_prefix_length(one: str, other: str) -> int:
    # A binary search is much faster on a long text than a loop over its characters.
    lengths = range(1, len(other) + 1)
    return bisect_left(lengths, True, key=lambda length: not one.startswith(other[:length]))
