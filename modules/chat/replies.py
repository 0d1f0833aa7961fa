"""A reply as a server-side job: it outlives the page that asked, and is saved as it grows."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from ..callbacks import Done, Progress, Token, TokenStream
from ..errors import Cancelled, ContextOverflow, InglenookError, summarise
from ..generation.generate import Generation, Request, generate
from ..generation.manager import ModelManager
from ..params import Sampling
from ..store.chats import ChatStore
from ..store.records import Chat, Message, State, TextPart
from .prompts import Conversation
from .templates import Turn

log = logging.getLogger(__name__)

SAVE_SECONDS = 0.5


class Reply:
    """Other threads read `message` and `progress`, which are replaced whole and never changed."""

    def __init__(
        self, store: ChatStore, models: ModelManager, chat: Chat, message: Message
    ) -> None:
        self.message = message
        self.progress: Progress | None = None
        self.finished = threading.Event()
        self.saved = False
        self._store = store
        self._models = models
        self._chat = chat
        self._stopped = threading.Event()
        self._stop_reason: str | None = None
        self._stream: TokenStream | None = None
        self._first_token_at = 0.0

    def stop(self, reason: str | None = None) -> None:
        self._stop_reason = reason
        self._stopped.set()
        if self._stream:
            self._stream.cancel()

    def run(self, history: Callable[[], list[Message]], sampling: Sampling) -> None:
        """`history` gives the messages that this one follows, as they stand at the time."""
        state: State
        try:
            state, ending = self._write(self._settled(history), sampling)
        except Cancelled as error:
            state, ending = "stopped", self._stop_reason or str(error)
        except ContextOverflow as error:
            state, ending = "error", f"{error} Your message is kept above, where you can edit it."
        except InglenookError as error:
            state, ending = "error", str(error)
        except Exception as error:
            log.exception("A reply failed")
            state, ending = "error", f"Something went wrong: {summarise(error)}. Try again."
        if state == "error" and self._stopped.is_set():
            state, ending = "stopped", self._stop_reason
        self._settle(state, ending)

    def _settled(self, history: Callable[[], list[Message]]) -> list[Message]:
        """Waits if another tab's reply, further up, is still being written."""
        while any(message.state == "streaming" for message in history()):
            self.progress = Progress("Waiting for the reply above")
            if self._stopped.wait(SAVE_SECONDS):
                raise Cancelled("Stopped.")
        self.progress = None
        return [message for message in history() if message.text]

    def _write(self, history: list[Message], sampling: Sampling) -> tuple[State, str | None]:
        conversation = Conversation([Turn(m.role, m.text) for m in history], self._chat.character)
        request = Request(
            lambda backend: conversation.fitted_prompt(backend, sampling.max_new_tokens),
            sampling,
            owner=self._chat.owner,
        )
        generation = generate(self._models, request, self._stopped)
        dropped = generation.prompt.dropped_messages
        self._note(
            model=generation.model,
            sampling=generation.sampling.model_dump(),
            context_length=generation.info.context_length,
            prompt_tokens=len(generation.prompt.tokens),
            context_starts_at=history[dropped].id if dropped else None,
        )
        with generation.stream as self._stream:
            if self._stopped.is_set():
                self._stream.cancel()
            done = self._follow(self._stream)
        self._note(cached_tokens=done.usage.cached_tokens)
        if done.reason == "cancelled":
            return "stopped", self._stop_reason
        return self._judge(done, generation, sampling)

    def _judge(self, done: Done, used: Generation, asked: Sampling) -> tuple[State, str | None]:
        if not self.message.text.strip():
            return "error", "The model wrote nothing. Retry, or put it another way."
        if done.reason != "length":
            return "done", None
        if used.sampling.max_new_tokens < asked.max_new_tokens:
            return "done", "The reply ends here because the context is full."
        return "done", f"The reply ends here because Length is {asked.max_new_tokens:,} tokens."

    def _follow(self, stream: TokenStream) -> Done:
        saved, saved_at = self.message, time.monotonic()
        while not isinstance(event := stream.get(timeout=SAVE_SECONDS / 2), Done):
            if isinstance(event, Token):
                self._append(event)
            elif event:
                self.progress = event
            if self.message is not saved and time.monotonic() - saved_at >= SAVE_SECONDS:
                saved, saved_at = self.message, time.monotonic()
                self._store.update(saved)
        return event

    def _append(self, token: Token) -> None:
        [part] = self.message.parts
        ids = part.token_ids if token.id is None else (*part.token_ids, token.id)
        grown = TextPart.model_construct(text=part.text + token.text, token_ids=ids)
        self.message = self.message.model_copy(update={"parts": (grown,)})
        self.progress = None
        now = time.perf_counter()
        if len(ids) == 1:
            self._first_token_at = now
        elapsed = now - self._first_token_at
        speed = (len(ids) - 1) / elapsed if elapsed else None
        self._note(completion_tokens=len(ids), tokens_per_second=speed)

    def _note(self, **details: Any) -> None:
        updated = self.message.details.model_copy(update=details)
        self.message = self.message.model_copy(update={"details": updated})

    def _settle(self, state: State, ending: str | None) -> None:
        self._note(ending=ending)
        try:
            self._store.update(self.message.model_copy(update={"state": state}))
            self.saved = True
        except InglenookError as error:
            log.error("%s", error)
            state = "error"
            self._note(ending=f"This reply is not saved, so copy what you need. {error}")
        self.message = self.message.model_copy(update={"state": state})
        self.finished.set()
