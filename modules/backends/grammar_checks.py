"""Tries a compiled grammar on bytes, without a model, and holds the sandbox for grammars."""

from llguidance import LLMatcher, LLTokenizer

from ..workers.client import PACKAGE, WorkerLimits
from ..workers.sandbox import Sandbox

GRAMMARS = Sandbox(
    WorkerLimits(seconds=30, memory_bytes=10**9, cpu_seconds=3),
    preload=[f"{PACKAGE}.generation.grammar.compiler"],
)


def can_begin(grammar: str) -> bool:
    """Returns whether any text can start under a grammar. llguidance's validation does not tell."""
    matcher = _byte_matcher(grammar)
    matcher.compute_bitmask()
    return not matcher.is_error()


def follows(grammar: str, text: str) -> bool:
    """Returns whether a text is the start of something that the grammar describes.

    Extra spaces are let through, because llama.cpp hides a SentencePiece token's first from it.
    """
    matcher = _byte_matcher(grammar)
    for byte in text.encode():
        if not matcher.try_consume_tokens([byte]) and byte != ord(" "):
            return False
    return True


def _byte_matcher(grammar: str) -> LLMatcher:
    return LLMatcher(LLTokenizer("byte"), grammar, log_level=0)
