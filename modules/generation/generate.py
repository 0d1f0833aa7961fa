"""The one generation path: the page and every API start their replies here."""

import logging
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

from ..boundary import Charting, Grammar, ModelInfo, Task, Wording
from ..callbacks import Callback, Cancel, Chart, Done, Event, Failed, Progress, Token, TokenStream
from ..errors import BadInput
from ..owners import LOCAL_OWNER, Owner
from ..param_kinds import read_words
from ..params import RANDOM_SEED, Sampling
from .budget import reply_length
from .manager import Lease, ModelManager
from .reasoning import MARKS, ReasoningSplitter
from .stops import StopScanner

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prompt:
    wording: Wording
    tokens: list[int]
    # What ends a turn in this prompt's format, besides the model's end tokens.
    stops: tuple[str, ...] = ()
    # Whether a first space only separates the reply from the prompt, as after "Assistant:".
    drops_first_space: bool = False
    # As much of an assistant's reply as the text holds. Without one, nothing counts as reasoning.
    reply_start: str | None = None
    # The mode and template, in words.
    format: str | None = None
    # The oldest message in it, if older ones were left out to make room.
    context_starts_at: int | None = None
    # What the reader of the reply should know about it.
    remark: str | None = None

    @property
    def text(self) -> str:
        return self.wording.text


# A prompt depends on the model's template and tokenizer, so it is built once one is in hand.
PromptBuilder = Callable[[Lease], Prompt]


@dataclass(frozen=True)
class Request:
    build_prompt: PromptBuilder
    sampling: Sampling
    stops: tuple[str, ...] = ()
    ignore_eos: bool = False
    owner: Owner = LOCAL_OWNER
    # These are as in Task.
    min_tokens: int = 0
    forced: tuple[int, ...] = ()
    records: bool = False
    grammar: Grammar | None = None
    # For a raw prompt: its end, as far as that is the start of what the grammar describes.
    grammar_start: str = ""
    chart: Charting | None = None


@dataclass(frozen=True)
class Generation:
    model: str
    info: ModelInfo
    prompt: Prompt
    # As used: with the length that fits, and the seed that was drawn.
    sampling: Sampling
    stream: TokenStream


def raw_prompt(text: str) -> PromptBuilder:
    return lambda model: Prompt(Wording(text), model.backend.encode(text, add_special_tokens=True))


def generate(
    models: ModelManager, request: Request, cancelled: threading.Event | None = None
) -> Generation:
    """Start a reply. Blocks while a model loads, which `cancelled` interrupts."""
    lease = models.lease(cancelled)
    try:
        backend = lease.backend
        wanted = _available(request.sampling, backend.info)
        prompt = request.build_prompt(lease)
        log.debug("Prompt of %d tokens:\n%s", len(prompt.tokens), prompt.text)
        if request.forced and backend.info.is_encoder_decoder:
            raise BadInput("This model only writes whole replies, so it cannot go on from a token.")
        tokens = [*prompt.tokens, *request.forced]
        length = reply_length(backend.info, len(tokens), wanted.max_new_tokens)
        seed = secrets.randbits(31) if wanted.seed == RANDOM_SEED else wanted.seed
        sampling = wanted.model_copy(update={"max_new_tokens": length, "seed": seed})
        stops = (
            *prompt.stops,
            *request.stops,
            *map(str, read_words(wanted.custom_stopping_strings)),
        )
        marks = () if prompt.reply_start is None else chain.from_iterable(MARKS)
        task = Task(
            tokens,
            sampling,
            request.ignore_eos,
            cache_scope=" ".join(
                [request.owner, *(image.digest for image in prompt.wording.images)]
            ),
            min_tokens=request.min_tokens,
            watched=(*stops, *marks),
            forced=request.forced,
            records=request.records,
            grammar=request.grammar,
            reply_start=prompt.reply_start or request.grammar_start,
            chart=request.chart,
            wording=prompt.wording,
        )
        relay = _Relay(lease, prompt, stops)
        stream = TokenStream(lambda callback: relay.start(task, callback))
    except BaseException:
        lease.release()
        raise
    return Generation(lease.name, backend.info, prompt, sampling, stream)


def _available(sampling: Sampling, info: ModelInfo) -> Sampling:
    """With neutral values for what the backend lacks, so that a reply records what was used."""
    changes = sampling.changes()
    if lacking := [name for name in info.unavailable if name in changes]:
        log.warning("%s lacks these, so they have no effect: %s", info.method, ", ".join(lacking))
    return sampling.model_copy(update={name: getattr(Sampling(), name) for name in lacking})


class _Relay:
    """Between a backend and a stream: applies stops, splits off reasoning, frees the model."""

    def __init__(self, lease: Lease, prompt: Prompt, stops: tuple[str, ...]) -> None:
        self._lease = lease
        self._scanner = StopScanner(stops)
        start = prompt.reply_start
        self._splitter = None if start is None else ReasoningSplitter(start)
        self._drops_first_space = prompt.drops_first_space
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
            case Progress() | Chart():
                self._callback(event)
            case Token() if not self._scanner.matched:
                self._pass_token(event)
            case Done() | Failed():
                self._lease.release()
                self._flush()
                if isinstance(event, Done) and self._scanner.matched:
                    # Tokens made while the cancel was on its way are not part of the reply.
                    event = Done("stop", replace(event.usage, completion_tokens=self._tokens))
                self._callback(event)

    def _pass_token(self, token: Token) -> None:
        text = token.text
        if text and self._drops_first_space:
            text, self._drops_first_space = text.removeprefix(" "), False
        self._tokens += 1
        self._callback(self._split(replace(token, text=self._scanner.add(text))))
        if self._scanner.matched:
            self._cancel()

    def _split(self, token: Token) -> Token:
        if not self._splitter:
            return token
        reasoning, answer = self._splitter.add(token.text)
        return replace(token, text=answer, reasoning=token.reasoning + reasoning)

    def _flush(self) -> None:
        held = self._split(Token(self._scanner.flush()))
        reasoning, answer = self._splitter.flush() if self._splitter else ("", "")
        held = Token(held.text + answer, reasoning=held.reasoning + reasoning)
        if held.text or held.reasoning:
            self._callback(held)
