"""The one generation path: the page and every API start their replies here."""

import logging
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..backends.base import Backend
from ..boundary import ModelInfo, Task
from ..callbacks import Callback, Cancel, Done, Event, Failed, Progress, Token, TokenStream
from ..owners import LOCAL_OWNER, Owner
from ..params import RANDOM_SEED, Sampling
from .budget import reply_length
from .manager import Lease, ModelManager
from .stops import StopScanner

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]
    # What ends a turn in this prompt's format, besides the model's end tokens.
    stops: tuple[str, ...] = ()
    # Whether a first space only separates the reply from the prompt, as after "Assistant:".
    drops_first_space: bool = False
    # How many of the oldest messages were left out to make room.
    dropped_messages: int = 0


@dataclass(frozen=True)
class Request:
    # A prompt depends on the model's template and tokenizer, so it is built once one is in hand.
    build_prompt: Callable[[Backend], Prompt]
    sampling: Sampling
    stops: tuple[str, ...] = ()
    ignore_eos: bool = False
    owner: Owner = LOCAL_OWNER


@dataclass(frozen=True)
class Generation:
    model: str
    info: ModelInfo
    prompt: Prompt
    # As used: with the length that fits, and the seed that was drawn.
    sampling: Sampling
    stream: TokenStream


def raw_prompt(text: str) -> Callable[[Backend], Prompt]:
    return lambda backend: Prompt(text, backend.encode(text, add_special_tokens=True))


def generate(
    models: ModelManager, request: Request, cancelled: threading.Event | None = None
) -> Generation:
    """Start a reply. Blocks while a model loads, which `cancelled` interrupts."""
    lease = models.lease(cancelled)
    try:
        backend, wanted = lease.backend, request.sampling
        prompt = request.build_prompt(backend)
        log.debug("Prompt of %d tokens:\n%s", len(prompt.tokens), prompt.text)
        length = reply_length(backend.info, len(prompt.tokens), wanted.max_new_tokens)
        seed = secrets.randbits(31) if wanted.seed == RANDOM_SEED else wanted.seed
        sampling = wanted.model_copy(update={"max_new_tokens": length, "seed": seed})
        task = Task(prompt.tokens, sampling, request.ignore_eos, cache_scope=request.owner)
        relay = _Relay(lease, (*prompt.stops, *request.stops), prompt.drops_first_space)
        stream = TokenStream(lambda callback: relay.start(task, callback))
    except BaseException:
        lease.release()
        raise
    return Generation(lease.name, backend.info, prompt, sampling, stream)


class _Relay:
    """Stands between a backend and a stream: applies stop strings, and gives the model back."""

    def __init__(self, lease: Lease, stops: tuple[str, ...], drops_first_space: bool) -> None:
        self._lease = lease
        self._scanner = StopScanner(stops)
        self._drops_first_space = drops_first_space
        self._tokens = 0
        self._cancel: Cancel = lambda: None

    def start(self, task: Task, callback: Callback) -> Cancel:
        self._callback = callback
        self._cancel = self._lease.backend.generate(task, self._receive)
        if self._scanner.matched:  # before there was a way to cancel
            self._cancel()
        return self._cancel

    def _receive(self, event: Event) -> None:
        match event:
            case Progress():
                self._callback(event)
            case Token() if not self._scanner.matched:
                self._pass_token(event)
            case Done() | Failed():
                self._lease.release()
                if held := self._scanner.flush():
                    self._callback(Token(held))
                if isinstance(event, Done) and self._scanner.matched:
                    # Tokens made while the cancel was on its way are not part of the reply.
                    event = Done("stop", replace(event.usage, completion_tokens=self._tokens))
                self._callback(event)

    def _pass_token(self, token: Token) -> None:
        text = token.text
        if text and self._drops_first_space:
            text, self._drops_first_space = text.removeprefix(" "), False
        self._tokens += 1
        self._callback(replace(token, text=self._scanner.add(text)))
        if self._scanner.matched:
            self._cancel()
