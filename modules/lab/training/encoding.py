"""Turns examples into sequences of tokens. Each reply follows the prompt that a chat would send."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ...backends.base import Backend
from ...chat.prompt.history import pinned_with_gaps
from ...chat.prompt.modes import ChatFormat
from ...chat.prompt.renderer import ChatPrompt, ChatRenderer
from ...chat.prompt.request import ChatPromptRequest
from ...chat.prompt.turns import Turn
from ...engine.tokenizer import Tokenizer
from ...engine.training.messages import TokenSequence
from ...errors import BadInput
from ...generation.budget import PromptBudget
from ...generation.models.handle import ModelHandle
from ...types import ModelInfo, ToolUse
from .examples import Example
from .reply_text import ReplyWriter

# What a template adds to the words of a reply, at most.
REPLY_MARKUP_TOKENS = 16
# When a long chat goes on in a new sequence, this share of it is left free for further replies.
FREE_SHARE = 1 / 2
# How much of a window repeats the one before it, as context.
OVERLAP_SHARE = 1 / 8
# A tokenizer takes over a hundred bytes of memory for each token of one call.
TEXT_PIECE_CHARACTERS = 2**20


@dataclass(frozen=True)
class Encoded:
    """A sequence, with what its first reply answers."""

    sequence: TokenSequence
    # Empty for plain text, and for a window that begins in the middle of a message.
    question: str = ""
    stops: tuple[str, ...] = ()


@dataclass(frozen=True)
class _TokenizerBackend:
    """As much of a backend as building a prompt takes."""

    tokenizer: Tokenizer

    def encode(self, text: str, add_special_tokens: bool, images: Any = ()) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens)


class Encoder:
    """Encodes examples for one model, as sequences of at most `max_length` tokens."""

    def __init__(self, tokenizer: Tokenizer, info: ModelInfo, max_length: int) -> None:
        self._tokenizer = tokenizer
        self._max_length = max_length
        backend = cast(Backend, _TokenizerBackend(tokenizer))
        info = replace(info, context_length=max_length)
        self._model = ModelHandle("", backend, info, release=lambda: None)
        self._eos_text = tokenizer.special_tokens.get("eos_token", "")
        end_texts = [tokenizer.decode([token]) for token in sorted(tokenizer.end_ids)]
        self._writer = ReplyWriter(list(filter(None, end_texts)), self._eos_text)
        self._bos = tokenizer.encode("", add_special_tokens=True)[:1]
        # The origins of the conversations that did not fit one sequence, and of those in which one
        # reply and the least of its prompt did not.
        self.split_chats: set[str] = set()
        self.split_messages: list[str] = []

    def encode(self, example: Example, chat_format: ChatFormat) -> list[Encoded]:
        try:
            whole = [self._text(example)] if example.text else self._chat(example, chat_format)
        except BadInput as error:
            raise BadInput(f"{example.origin}: {error}") from None
        encoded = []
        for each in whole:
            if len(each.sequence.tokens) <= self._max_length:
                encoded.append(each)
                continue
            encoded += map(Encoded, self._windows(each.sequence))
            if not example.text and example.origin not in self.split_messages[-1:]:
                self.split_messages.append(example.origin)
        return encoded

    def _text(self, example: Example) -> Encoded:
        tokens: list[int] = []
        for piece in _pieces(example.text.strip()):
            tokens += self._tokenizer.encode(piece, add_special_tokens=not tokens)
        tokens += self._tokenizer.encode(self._eos_text, add_special_tokens=False)
        return Encoded(_sequence(tokens, learnt_from=1))

    def _chat(self, example: Example, chat_format: ChatFormat) -> list[Encoded]:
        template = replace(chat_format.template, tools=example.tools, is_sandboxed=False)
        chat_format = replace(chat_format, template=template)
        encoded: list[Encoded] = []
        history: list[Turn] = []
        for index, turn in enumerate(example.turns):
            if turn.role == "user":  # a chat sends reasoning back only among one reply's tool calls
                history = [replace(each, reasoning="") for each in history]
            if index in example.learnt:
                prompt = self._prompt(example, chat_format, history, turn)
                self._add_reply(encoded, prompt, self._writer.write(chat_format, prompt.text, turn))
                history = [*pinned_with_gaps(prompt.old_turns), *prompt.recent_turns]
            history.append(turn)
        return encoded

    def _prompt(
        self, example: Example, chat_format: ChatFormat, history: Sequence[Turn], reply: Turn
    ) -> ChatPrompt:
        request = ChatPromptRequest(history, example.context, tool_use=ToolUse(example.tools))
        renderer = ChatRenderer(request, chat_format, self._model)
        words = reply.reasoning + reply.text + "".join(call.arguments_text for call in reply.calls)
        reply_tokens = self._model.count_tokens(words) + REPLY_MARKUP_TOKENS
        budget = PromptBudget(self._model.info, reply_tokens=1).keeping(reply_tokens)
        prompt = renderer.render_within(budget)
        if all(turn.is_pinned for turn in prompt.old_turns):
            return prompt
        self.split_chats.add(example.origin)
        return renderer.render_within(budget.keeping(int(FREE_SHARE * self._max_length)))

    def _add_reply(self, encoded: list[Encoded], prompt: ChatPrompt, reply: str) -> None:
        """Extends the last sequence if the prompt begins with it, or else adds a new one."""
        start = len(prompt.tokens)
        tokens = self._tokenizer.encode(prompt.text + reply, prompt.prompt_input.add_special_tokens)
        if tokens[:start] != prompt.tokens:  # a token spans the two, as none could in a chat
            tokens = prompt.tokens + self._tokenizer.encode_fragment(reply)
        sequence = _sequence(tokens, learnt_from=start)

        if encoded and len(tokens) <= self._max_length:
            last = encoded[-1].sequence
            if prompt.tokens[: len(last.tokens)] == last.tokens.tolist():
                sequence.is_learnt[: len(last.tokens)] = last.is_learnt
                encoded[-1] = replace(encoded[-1], sequence=sequence)
                return
        questions = [turn.text for turn in prompt.recent_turns if turn.role == "user"]
        encoded.append(Encoded(sequence, questions[-1] if questions else "", prompt.stops))

    def _windows(self, sequence: TokenSequence) -> Iterator[TokenSequence]:
        """Splits a long sequence, so that each learnt token is learnt in exactly one window."""
        tokens, is_learnt = sequence
        # Some models need their BOS token at the start of every window.
        head = int(tokens[:1].tolist() == self._bos)
        room = self._max_length - head
        overlap = max(int(OVERLAP_SHARE * self._max_length), 1)
        done = 0
        while done < len(tokens):
            start = max(min(done - overlap, len(tokens) - room), head)
            end = min(start + room, len(tokens))
            positions = np.r_[:head, start:end]
            window = TokenSequence(tokens[positions], is_learnt[positions] & (positions >= done))
            if window.is_learnt.any():
                yield window
            done = end


def _sequence(tokens: list[int], learnt_from: int) -> TokenSequence:
    return TokenSequence(np.array(tokens, np.int32), np.arange(len(tokens)) >= learnt_from)


def _pieces(text: str) -> Iterator[str]:
    """Cuts a very long text, at line breaks where it has any."""
    start = 0
    while start < len(text):
        end = start + TEXT_PIECE_CHARACTERS
        if end < len(text):
            end = text.rfind("\n", start, end) + 1 or end
        yield text[start:end]
        start = end
