"""Parses and runs a template, with no limits. Call this only in one of the template sandboxes."""

import contextlib
import re
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes

from ...errors import BadInput

# No request is larger. A longer text would only take the web process's memory.
MAX_CHARACTERS = 2**26
# A pair of tags that transformers adds to Jinja. For parsing, `with` can stand in for it.
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation\b")
# What Jinja counts as the end of a line.
LINE_END = re.compile(r"\r\n|\r|\n")
TRIAL_CHAT = [{"role": "user", "content": "Hello"}]


def run_template(source: str, messages: list[dict[str, Any]], options: dict[str, Any]) -> str:
    # Imported late, since the web process does not need it. It does not need torch.
    from transformers.utils.chat_template_utils import render_jinja_template

    options = {**options, "chat_template": with_breaks(source)}
    text: str = render_jinja_template([messages], **options)[0][0]
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it writes more than {MAX_CHARACTERS:,} characters")
    return text


def check_template(source: str, where: str) -> None:
    """Raises BadInput unless the source is a chat template. `where` names it in the message."""
    try:
        names = {name.name for name in _parse(source).find_all(nodes.Name)}
    except jinja2.TemplateSyntaxError as error:
        problem = str(error.message).rstrip(".")
        raise BadInput(
            f"{where}, line {error.lineno} of the template: {problem}. Correct the Jinja."
        ) from None
    except RecursionError:
        raise BadInput(f"{where} is nested too deeply for a template.") from None
    if "messages" not in names:
        raise BadInput(f"{where} is not a chat template: it never uses `messages`.")
    # Only the sandbox's limits matter here. A sound template may refuse this particular chat.
    with contextlib.suppress(Exception):
        run_template(source, TRIAL_CHAT, {"add_generation_prompt": True})


@lru_cache(maxsize=16)
def with_breaks(source: str) -> str:
    """Adds `break` to the loops that do nothing once they have set a flag.

    Plain Jinja has no `break`, so Gemma 4's template passes over the whole chat for each message,
    which takes minutes in a long chat. The text that a template writes stays the same.
    """
    try:
        loops = list(_parse(source).find_all(nodes.For))
    except jinja2.TemplateSyntaxError:
        return source
    lines = LINE_END.split(source)
    for loop in loops:
        flag = _ending_flag(loop)
        if not flag:
            continue
        index = loop.body[0].lineno - 1
        start_of_if = rf"(\{{%-?\s*if )(?=(?:not )?{re.escape(flag)}\s*-?%\}})"
        break_first = rf"\1{flag} %}}{{% break %}}{{% endif %}}{{% if "
        line, count = re.subn(start_of_if, break_first, lines[index])
        if count == 1:  # otherwise it is unclear which one is this loop's
            lines[index] = line
    return "\n".join(lines)


def _ending_flag(loop: nodes.For) -> str | None:
    """Returns the `namespace.attribute` that makes the rest of a loop do nothing, if it has one."""
    if loop.else_ or loop.test or not isinstance(loop.target, nodes.Name):
        return None
    flag: nodes.Node
    match loop.body:
        case [nodes.If(test=nodes.Not(node=flag), elif_=[], else_=[])]:
            pass
        case [nodes.If(test=flag, body=[])]:
            pass
        case _:
            return None
    if not (isinstance(flag, nodes.Getattr) and isinstance(flag.node, nodes.Name)):
        return None
    changes_by_itself = flag.node.name in ("loop", loop.target.name)
    return None if changes_by_itself else f"{flag.node.name}.{flag.attr}"


def _parse(source: str) -> nodes.Template:
    """Parses a template with the options that transformers has."""
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    return environment.parse(GENERATION_TAG.sub(r"\1with", source))
