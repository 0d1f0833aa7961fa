"""Adapts the hooks of a TextGen extension to Inglenook's."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ...generation.hooks import Context, ReplyStart, UserText
from ...params import PARAMS, Sampling
from ...types import LogitsProcessor
from ..host import ExtensionRegistry, Host, Messages
from .logits import LOGITS_HOOKS, make_processor

UNSUPPORTED_HOOKS = (
    "custom_generate_chat_prompt",
    "custom_generate_reply",
    "custom_tokenized_length",
)
COLOURED_TEXT = '<span style="color'
GREETING_MARK = "<|BEGIN-VISIBLE-CHAT|>"


def adapt(
    script: ModuleType, host: Host, registry: ExtensionRegistry, report: Callable[[str], None]
) -> None:
    """Runs a TextGen script's `setup`, and registers its hooks, panel, styles and scripts.

    Its `params` are saved whenever a hook runs, which is when a change in its panel first matters.
    """
    params = getattr(script, "params", {})
    params.update({key: value for key, value in host.settings.items() if key in params})
    saved = dict(params)
    registry.title = str(params.get("display_name", ""))

    def save_params() -> None:
        for key, value in list(params.items()):
            if isinstance(value, str | int | float) and value != saved.get(key):
                host.settings[key] = value
                saved[key] = value

    def call(name: str, *values: Any, context: Context) -> Any:
        """Calls one of the script's hooks, with `state` and `is_chat` if it takes them."""
        save_params()
        function = getattr(script, name)
        accepted = inspect.signature(function).parameters
        keywords = {"is_chat": context.is_chat} if "is_chat" in accepted else {}
        takes_state = len(accepted) > len(values) + len(keywords)
        if takes_state:
            return function(*values, _state(context), **keywords)
        return function(*values, **keywords)

    def message(text: UserText, context: Context) -> UserText:
        for_model, shown = call("chat_input_modifier", text.for_model, text.shown, context=context)
        return UserText(shown, for_model)

    def prefix(prompt: str, context: Context) -> str:
        is_new_reply = context.is_chat and context.mode != "instruct" and not context.continues
        return prompt + (call("bot_prefix_modifier", "", context=context) if is_new_reply else "")

    def sampling(_: Sampling, context: Context) -> dict[str, Any]:
        state = call("state_modifier", _state(context), context=context)
        return {name: state[name] for name in PARAMS}

    def history(messages: Messages, context: Context) -> Messages:
        return _modify_as_rows(
            messages, lambda rows: call("history_modifier", rows, context=context)
        )

    def model_input(text: str, context: Context) -> Any:
        return call("input_modifier", text, context=context)

    def output(text: str, context: Context) -> Any:
        result = call("output_modifier", text, context=context)
        if isinstance(result, str) and result.count(COLOURED_TEXT) > text.count(COLOURED_TEXT):
            report("its colours are HTML, which is not shown. The token inspector has its own")
            return text
        return result

    def logits_processor(start: ReplyStart) -> LogitsProcessor:
        save_params()
        return make_processor(script, _state(start.context), start, report)

    hooks: dict[str, tuple[Any, Any]] = {
        "history_modifier": ("history", history),
        "state_modifier": ("sampling", sampling),
        "chat_input_modifier": ("message", message),
        "input_modifier": ("input", model_input),
        "bot_prefix_modifier": ("prompt", prefix),
        "output_modifier": ("output", output),
    }
    if hasattr(script, "setup"):
        script.setup()
    registry.hooks += [hook for name, hook in hooks.items() if hasattr(script, name)]
    if any(hasattr(script, name) for name in LOGITS_HOOKS):
        registry.make_logits_processor = logits_processor
    if hasattr(script, "ui"):
        registry.panels.append(script.ui)
    if hasattr(script, "custom_css"):
        registry.styles.append(script.custom_css() or "")
    if hasattr(script, "custom_js"):
        registry.scripts.append(script.custom_js() or "")


def _state(context: Context) -> dict[str, Any]:
    """Returns TextGen's `state` dict. A key that Inglenook has no value for is empty."""
    names = {"name1": context.user, "name2": context.character, "character_menu": context.character}
    history: dict[str, list[Any]] = {"internal": [], "visible": []}
    return defaultdict(str, {**context.sampling, **names, "mode": context.mode, "history": history})


def _modify_as_rows(messages: Messages, modify: Callable[[Any], Any]) -> Messages:
    """Converts messages to TextGen's history, lets `modify` change it, and converts it back.

    That history is rows of [user, bot] texts, without the system prompt and the new message.
    """
    roles = [message["role"] for message in messages]
    start = 0
    while start < len(roles) and roles[start] == "system":
        start += 1
    end = max((index for index, role in enumerate(roles) if role == "user"), default=start)
    rows: list[list[str]] = []
    # Rows cannot hold tool calls and their results, so those are set aside by row index.
    tool_messages: defaultdict[int, Messages] = defaultdict(list)
    for message, following in zip(messages[start:end], messages[start + 1 :], strict=False):
        if "tool" in (message["role"], following["role"]):
            tool_messages[len(rows) - 1].append(message)
        elif message["role"] != "assistant":
            rows.append([message["content"], ""])
        elif rows and not rows[-1][1]:
            rows[-1][1] = message["content"]
        else:
            rows.append(["" if rows else GREETING_MARK, message["content"]])
    history = {key: [list(row) for row in rows] for key in ("internal", "visible")}
    changed = modify(history)["internal"]
    if changed == rows:
        return messages
    middle = tool_messages[-1]
    for index, row in enumerate(changed):
        middle += _as_messages("user", row[0])
        # If rows were added or removed, only an unchanged row can be matched to its tool calls.
        if len(changed) == len(rows):
            middle += tool_messages.pop(index, [])
        elif row in rows:
            middle += tool_messages.pop(rows.index(row), [])
        middle += _as_messages("assistant", row[1])
    return [*messages[:start], *middle, *messages[end:]]


def _as_messages(role: str, text: str) -> Messages:
    """Returns one half of a row as a list of one message, or of none if it is empty."""
    return [{"role": role, "content": text}] if text and text != GREETING_MARK else []
