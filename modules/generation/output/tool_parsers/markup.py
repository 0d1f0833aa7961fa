"""The notation in which a syntax declares its tags.

Markup is literal text, in which white space stands for any amount of it, or none. `{name}`, `{key}`
and `{type}` stand for a tool's name, an argument's name and its type, and `{any}` for a few
characters that do not matter, such as an id.
"""

from functools import cache

import regex

NAME_CHARACTERS = "A-Za-z0-9_.:-"
PLACEHOLDERS = {
    "{name}": rf"(?P<name>[{NAME_CHARACTERS}]{{1,200}})",
    "{key}": r'(?P<key>[^<>"\n]{1,200})',
    "{type}": r"(?P<type>\w{1,20})",
    # With a plain character class, `regex` would report a partial match beyond the limit.
    "{any}": r"(?:(?![{\n]).){0,80}?",
}
SPECIAL = regex.compile(r"(\{\w+\}|\s+)")


@cache
def pattern_of(markup: str) -> str:
    """Returns the regular expression that matches the markup."""
    pattern = ""
    for part in SPECIAL.split(markup):
        if part.isspace():
            pattern += r"\s*+"
        else:
            pattern += PLACEHOLDERS.get(part, regex.escape(part))
    if markup.endswith("{name}"):  # only the next character shows that the name is whole
        pattern += rf"(?=[^{NAME_CHARACTERS}])"
    return pattern
