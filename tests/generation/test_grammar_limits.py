"""Output formats that take too long to compile, and replies that have left theirs."""

import json

import pytest

from modules.backends.grammar_checks import follows
from modules.errors import BadInput
from modules.generation.grammar.compiler import compile_grammar


@pytest.mark.long
def test_a_schema_that_takes_too_long_is_refused():
    # Finding the error's place compiles all definitions again for each of them.
    definitions = {f"d{n}": {"enum": [n]} for n in range(4000)}
    schema = {"$defs": definitions, "properties": {"a": {"type": "odd"}}}
    with pytest.raises(BadInput, match="compiling it took longer than 3 seconds"):
        compile_grammar("json_schema", json.dumps(schema))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", True), ("Yes, 4", True), (" Yes,  4 2", True), ("Yes, no", False), ("Yes, 42.", False)],
)
def test_a_reply_follows_its_format_as_far_as_it_goes(text, expected):
    assert follows(compile_grammar("regex", r"Yes, \d\d").compiled, text) == expected
