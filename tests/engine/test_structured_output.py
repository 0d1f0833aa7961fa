"""Output formats: what is refused, and what a real model writes under them."""

import dataclasses
import json
import re

import jsonschema
import pytest

from modules.engine.core.scheduler import Scheduler
from modules.errors import BadInput
from modules.generation.grammar.compiler import compile_grammar
from modules.params import Sampling
from modules.types import BackendRequest

from ..conftest import SMOLLM, hub_model
from ..support import engines


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


SHORT = {"type": "string", "maxLength": 16}
SCHEMAS = [
    closed(name=SHORT, age={"type": "integer", "minimum": 0, "maximum": 120}),
    {"type": "array", "items": {"enum": ["red", "grün", "青"]}, "minItems": 1, "maxItems": 4},
    closed(
        day={"type": "string", "format": "date"},
        code={"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"},
    ),
    closed(ok={"type": "boolean"}, note={"anyOf": [SHORT, {"type": "null"}]}),
    {
        "$defs": {"point": closed(x={"type": "integer", "minimum": -9, "maximum": 9})},
        **closed(path={"type": "array", "items": {"$ref": "#/$defs/point"}, "maxItems": 3}),
    },
]


@pytest.fixture(scope="module")
def engine():
    return engines.load(hub_model(SMOLLM), engines.KERNELS)[0]


def task(engine, question, kind, source, start="", **sampling):
    text = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{start}"
    sampling = Sampling(**{"seed": 0, "max_new_tokens": 200, **sampling})
    grammar = compile_grammar(kind, source)
    return BackendRequest(
        engine.tokenizer.encode(text, False), sampling, grammar=grammar, reply_start=start
    )


@pytest.mark.long
def test_fifty_sampled_replies_in_batches_all_fit_their_schemas(engine):
    cases = [(schema, seed) for seed in range(10) for schema in SCHEMAS]
    tasks = [
        task(engine, "Invent some data.", "json_schema", json.dumps(s), seed=seed)
        for s, seed in cases
    ]
    replies = engines.run(Scheduler(engine, parallel=5), *tasks)
    for (schema, _), reply in zip(cases, replies, strict=True):
        jsonschema.validate(
            json.loads(reply.text), schema, format_checker=jsonschema.FormatChecker()
        )
    assert len({reply.text for reply in replies}) > 25


@pytest.mark.parametrize(
    ("kind", "source", "pattern"),
    [
        ("regex", r"(Yes|No), [0-9]{2}\.", r"(Yes|No), [0-9]{2}\."),
        ("gbnf", 'root ::= start "ing"\nstart ::= Start{1,3}\nStart ::= [g-n]', "[g-n]{1,3}ing"),
        ("gbnf", 'root ::= "(" root ")" | "x"', r"\(*x\)*"),
        ("regex", r"^a/b\d$", r"a/b\d"),
        ("gbnf", 'root ::= item ("," item){2}\nitem ::= "tea" | [0-9]', r"(tea|\d)(,(tea|\d)){2}"),
    ],
)
def test_the_format_holds_against_bans_bias_and_wild_settings(engine, kind, source, pattern):
    wild = {
        "temperature": 5,
        "xtc_probability": 1,
        "custom_token_bans": '"."',
        "logit_bias": {"2": 100},
    }
    request = dataclasses.replace(task(engine, "Hi", kind, source, **wild), min_tokens=99)
    assert re.fullmatch(pattern, engines.run_cold(engine, request).text)


def test_drafting_changes_nothing_under_a_grammar(engine, monkeypatch):
    data = '{"city": "Paris", "river": "Seine", "tower": "Eiffel", "country": "France"}'
    request = task(engine, f"Repeat exactly: {data}", "json", "", temperature=0)
    plain = engines.run_cold(dataclasses.replace(engine, speculative_decoding=False), request)
    steps, real_run = [], engine.runner.run
    monkeypatch.setattr(engine.runner, "run", lambda feeds: steps.append(1) or real_run(feeds))
    assert engines.run_cold(engine, request).ids == plain.ids
    assert isinstance(json.loads(plain.text), dict)
    assert len(steps) < len(plain.ids)


def test_only_what_the_format_allows_is_offered_as_an_alternative(engine):
    request = dataclasses.replace(task(engine, "Is fire hot?", "regex", "Yes|No"), logprobs=True)
    options = engines.run_cold(engine, request).events[0].sampled.probs
    assert {"Yes", "No"} <= {option.piece for option in options} <= {"Yes", "Ye", "Y", "No", "N"}


def test_a_given_start_is_part_of_the_format_and_a_wrong_one_fails_alone(engine):
    tasks = [task(engine, "Hi", "regex", "Yes, [0-9]", start) for start in ("Yes", "No")]
    good, bad = engines.run(Scheduler(engine, parallel=2), *tasks)
    assert re.fullmatch(r", \d", good.text)
    assert "does not fit the output format" in str(bad.events[-1].error)


@pytest.mark.parametrize(
    ("kind", "source", "place"),
    [
        ("json_schema", '{"type":\n}', "line 2, column 1"),
        (
            "json_schema",
            '{"properties": {"a": {"items": {"type": "strin"}}}}',
            "at #/properties/a/items",
        ),
        ("json_schema", '{"anyOf": [true, {"uniqueItems": true}]}', "at #/anyOf/1: .*uniqueItems"),
        (
            "json_schema",
            '{"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"type": 1}}}',
            r"at #/\$defs/a",
        ),
        ("json_schema", '{"items": {"pattern": "(a"}}', "at #/items: unclosed group"),
        ("json_schema", "[" * 100_000, "nested too deeply"),
        ("json_schema", " ", "from 1 to"),
        ("regex", "ab(c", r"unclosed group, at character 3 of ab\(c"),
        ("gbnf", 'root ::= b\nb ::= ("x"', r"Expected '\)' at line 2"),
        ("gbnf", 'root ::= "b" c\nc ::= b', "line 2: there is no rule b"),
        ("json_schema", '{"$ref": "#"}', "no text fits it"),
        ("regex", r"[^\s\S]", "no text fits it"),
        ("gbnf", "root ::= root", "no text fits it"),
    ],
    ids=range(13),
)
def test_a_broken_format_is_refused_with_its_place(kind, source, place):
    with pytest.raises(BadInput, match=place):
        compile_grammar(kind, source)
