"""Builds fill-in-the-middle (FIM) prompts, in the format for which a model has the tokens."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...backends.base import Backend
from ...errors import BadInput
from ...generation.budget import PromptBudget
from ...generation.models.handle import ModelHandle
from ...generation.prompt import Prompt
from ...types import PromptInput
from .request import InfillPromptRequest

NO_INFILL = (
    "This model has no fill-in-the-middle tokens, so it cannot write between a prefix and a "
    "suffix. Use a code model, such as Qwen2.5-Coder."
)
NO_REMOTE_INFILL = (
    "A remote model cannot fill in the middle, because its tokens are not known here."
)
# SentencePiece's sign for a space, with which Code Llama's markers begin.
SPACE_MARK = "\N{LOWER ONE EIGHTH BLOCK}"
# Of a text that is too long, the part after the cursor keeps at least this share.
SUFFIX_SHARE = 1 / 4


class InfillFormat(NamedTuple):
    """The markers before the prefix, the suffix and the middle."""

    prefix: str
    suffix: str
    middle: str | None
    is_suffix_first: bool = False

    @property
    def markers(self) -> list[str]:
        return [marker for marker in (self.prefix, self.suffix, self.middle) if marker]


FORMATS = (
    InfillFormat("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),  # Qwen, CodeGemma, Granite
    InfillFormat("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),  # StarCoder, Stable Code
    InfillFormat("<fim-prefix>", "<fim-suffix>", "<fim-middle>"),  # SantaCoder
    InfillFormat("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"),  # DeepSeek
    InfillFormat("<PRE>", "<SUF>", "<MID>"),  # Code Llama
    InfillFormat("[PREFIX]", "[SUFFIX]", None, is_suffix_first=True),  # Codestral
    InfillFormat("<[fim-prefix]>", "<[fim-suffix]>", "<[fim-middle]>", True),  # Seed-Coder
)
FILE_SEPARATORS = ("<|file_sep|>", "<file_sep>", "<|file_separator|>")
# Tokens that end the middle. A model's configuration often lists only those that end a chat's turn.
ENDS = ("<|endoftext|>", "<|fim_pad|>", "<fim_pad>", "<|repo_name|>", "<EOT>", *FILE_SEPARATORS)


@dataclass(frozen=True)
class _Vocabulary:
    """What one model's tokenizer has for filling in the middle."""

    format: InfillFormat
    # The tokens of its markers, ends and file separators, by their texts.
    ids: dict[str, int]
    # The tokens that start every prompt, such as BOS.
    opening: list[int]
    stops: tuple[str, ...]
    # Whether it puts a space in front of a text, as SentencePiece does.
    adds_space: bool


class InfillBuilder:
    """Builds FIM prompts. It asks each loaded model's tokenizer once which format it has."""

    def __init__(self) -> None:
        self._vocabularies: WeakKeyDictionary[Backend, _Vocabulary | None] = WeakKeyDictionary()

    def build(self, request: InfillPromptRequest, model: ModelHandle) -> Prompt:
        if not model.info.has_token_ids:
            raise BadInput(NO_REMOTE_INFILL, "suffix")
        if model.backend not in self._vocabularies:
            self._vocabularies[model.backend] = _read_vocabulary(model.backend)
        vocabulary = self._vocabularies[model.backend]
        if vocabulary is None:
            raise BadInput(NO_INFILL, "suffix")

        files = _file_tokens(request, vocabulary, model)
        prefix = _encode(model, request.prefix)
        suffix = _encode_suffix(request.suffix, vocabulary, model)
        length = len(files) + len(prefix) + len(suffix)
        remark = None
        if request.reply_tokens is not None:
            reserved = PromptBudget(model.info, request.reply_tokens).reserved_tokens
            room = model.info.context_length - reserved - len(_arrange(vocabulary, [], [], []))
            if length > room:
                files, prefix, suffix = _shorten(files, prefix, suffix, max(room, 0))
                remark = "The text furthest from the cursor was left out."
        tokens = _arrange(vocabulary, files, prefix, suffix)
        prompt_input = PromptInput(model.backend.decode(tokens), add_special_tokens=False)
        return Prompt(prompt_input, tokens, stops=vocabulary.stops, remark=remark)


def _read_vocabulary(backend: Backend) -> _Vocabulary | None:
    for infill_format in FORMATS:
        if any(_token_of(backend, marker) is None for marker in infill_format.markers):
            continue
        found = {text: _token_of(backend, text) for text in (*infill_format.markers, *ENDS)}
        ids = {text: token for text, token in found.items() if token is not None}
        # A token such as Code Llama's end brings a space along, which is no part of the middle.
        newline = backend.encode("\n", add_special_tokens=False)
        spelled = [backend.decode([*newline, token]).rpartition("\n")[2] for token in ids.values()]
        alone = backend.encode("a", add_special_tokens=False)
        after_newline = backend.encode("\na", add_special_tokens=False)
        return _Vocabulary(
            infill_format,
            ids,
            opening=backend.encode("", add_special_tokens=True),
            stops=tuple(dict.fromkeys([*spelled, *ids])),
            adds_space=after_newline[-len(alone) :] != alone,
        )
    return None


def _token_of(backend: Backend, marker: str) -> int | None:
    """Returns the token whose text is the marker, if there is one."""
    for spelling in (marker, SPACE_MARK + marker):
        # Any tokens before the last are a space that the tokenizer has added.
        last = backend.encode(spelling, add_special_tokens=False)[-1:]
        text = backend.decode(last)
        if text.replace(SPACE_MARK, " ").strip() == marker.replace(SPACE_MARK, " "):
            return last[0]
    return None


def _encode(model: ModelHandle, text: str) -> list[int]:
    return model.encode(PromptInput(text, add_special_tokens=False))


def _encode_suffix(text: str, vocabulary: _Vocabulary, model: ModelHandle) -> list[int]:
    """Tokenises the text after the cursor, which must not gain a space in front."""
    if vocabulary.adds_space:
        newline = _encode(model, "\n")
        tokens = _encode(model, f"\n{text}")
        if tokens[: len(newline)] == newline:
            return tokens[len(newline) :]
    return _encode(model, text)


def _file_tokens(
    request: InfillPromptRequest, vocabulary: _Vocabulary, model: ModelHandle
) -> list[int]:
    """Returns the other files, each after a separator and its name."""
    separator = [vocabulary.ids[text] for text in FILE_SEPARATORS if text in vocabulary.ids][:1]
    tokens = []
    for name, text in request.files:
        tokens += [*separator, *_encode(model, f"{name}\n{text}\n")]
    return [*tokens, *separator] if tokens else []


def _shorten(
    files: list[int], prefix: list[int], suffix: list[int], room: int
) -> tuple[list[int], list[int], list[int]]:
    """Leaves out the first of the other files, and then the text furthest from the cursor."""
    suffix = suffix[: max(room - len(prefix), int(room * SUFFIX_SHARE))]
    prefix = prefix[max(len(prefix) + len(suffix) - room, 0) :]
    files = files[max(len(files) + len(prefix) + len(suffix) - room, 0) :]
    return files, prefix, suffix


def _arrange(
    vocabulary: _Vocabulary, files: list[int], prefix: list[int], suffix: list[int]
) -> list[int]:
    infill_format = vocabulary.format
    before = [vocabulary.ids[infill_format.prefix], *prefix]
    after = [vocabulary.ids[infill_format.suffix], *suffix]
    sides = after + before if infill_format.is_suffix_first else before + after
    middle = [vocabulary.ids[infill_format.middle]] if infill_format.middle else []
    return [*vocabulary.opening, *files, *sides, *middle]
