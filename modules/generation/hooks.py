"""Runs the extensions' hooks in order. A hook that fails is reported and skipped."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from ..backends.base import Backend
from ..errors import summarise
from ..params import Sampling
from ..types import LogitsHook, LogitsProcessor

log = logging.getLogger(__name__)

Value = TypeVar("Value")
HookKind = Literal["message", "input", "history", "sampling", "prompt", "output"]


@dataclass(frozen=True)
class Context:
    """What a hook is told besides the value that it may change. Extensions rely on these names."""

    # False for the Notebook and for raw completions.
    is_chat: bool = False
    user: str = "User"
    character: str = "Assistant"
    # Whether the reply has begun already.
    continues: bool = False
    sampling: Mapping[str, Any] = field(default_factory=lambda: Sampling().model_dump())
    # How a chat becomes a prompt: "instruct", "chat" or "chat-instruct".
    mode: str = "instruct"


class UserText(NamedTuple):
    """A user's message as the page shows it, and as the model reads it."""

    shown: str
    for_model: str


@dataclass(frozen=True)
class ReplyStart:
    """What an extension makes a reply's logits processor from."""

    backend: Backend
    text: str
    tokens: list[int]
    context: Context


Hook = Callable[[Any, Context], Any]


@dataclass
class RegisteredHooks:
    """The hooks that one extension has registered."""

    hooks: list[tuple[HookKind, Hook]] = field(default_factory=list)
    logits_files: list[Path] = field(default_factory=list)
    make_logits_processor: Callable[[ReplyStart], LogitsProcessor] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)


class Hooks:
    """The hooks of all extensions, and the latest problem with each extension."""

    def __init__(self) -> None:
        # Both are replaced whole, so that other threads can iterate over them.
        self.by_extension: dict[str, RegisteredHooks] = {}
        self.problems: dict[str, str] = {}

    def has(self, kind: HookKind) -> bool:
        return any(self._hooks_of_kind(kind))

    def apply(
        self, kind: HookKind, value: Value, context: Context, check: Callable[[Any], Value]
    ) -> Value:
        """Passes a value through each hook of a kind, and returns the result.

        `check` copies a value, and raises if it is invalid. A hook that returns None keeps the
        value that it was given.
        """
        for name, hook in self._hooks_of_kind(kind):
            try:
                given = check(value)  # a copy, which the hook may change in place
                result = hook(given, context)
                value = check(given if result is None else result)
            except (Exception, SystemExit) as error:
                log.debug("A hook failed", exc_info=True)
                self.report(name, f"its {kind} hook failed, and was skipped ({summarise(error)})")
        return value

    def text(self, kind: HookKind, text: str, context: Context) -> str:
        return self.apply(kind, text, context, _checked_text)

    def user_text(self, text: str, context: Context) -> UserText:
        """Passes a user's new message through the message hooks, and then the input hooks."""
        message = self.apply("message", UserText(text, text), context, _checked_user_text)
        return UserText(message.shown, self.text("input", message.for_model, context))

    def logits(self) -> tuple[LogitsHook, ...]:
        return tuple(
            LogitsHook(name, path, dict(registered.settings))
            for name, registered in self.by_extension.items()
            for path in registered.logits_files
        )

    def extensions_with_logits(self) -> list[str]:
        return [
            name
            for name, registered in self.by_extension.items()
            if registered.logits_files or registered.make_logits_processor
        ]

    def extensions_with(self, kind: HookKind) -> list[str]:
        return [name for name, _ in self._hooks_of_kind(kind)]

    def report(self, extension: str, problem: str) -> None:
        """Records an extension's problem, and logs it unless it is the same as the last."""
        if self.problems.get(extension) != problem:
            log.warning("The extension %s: %s.", extension, problem)
        self.problems = self.problems | {extension: problem}

    def _hooks_of_kind(self, kind: HookKind) -> Iterator[tuple[str, Hook]]:
        for name, registered in self.by_extension.items():
            for hook_kind, hook in registered.hooks:
                if hook_kind == kind:
                    yield name, hook


def _checked_user_text(value: Any) -> UserText:
    return UserText(*(_checked_text(text) for text in value))


def _checked_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"it returned {type(value).__name__}, and not text")
    return value.encode().decode()  # refuses half a surrogate pair
