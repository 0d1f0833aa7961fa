"""Tool calls: into templates, and out of replies."""

import json
import re
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers.utils.chat_parsing.content_parsers import parse_content

from modules.backends.llama_cpp.requests import completion_body
from modules.callbacks import Done, Progress, Token, ToolCall, ToolCallDelta
from modules.chat.pipeline import GenerationRequest
from modules.chat.prompt.chat_template import ChatTemplate
from modules.chat.prompt.request import ChatPromptRequest
from modules.chat.prompt.tools_as_text import CALL_WRITERS
from modules.chat.prompt.turns import Turn
from modules.engine.tokenizer import IncrementalDetokenizer, Tokenizer
from modules.generation.grammar.compiler import compile_grammar
from modules.generation.grammar.tool_calls import call_grammar
from modules.generation.output.reasoning import END_OF_CHANNEL, FINAL_CHANNEL, REASONING_TAGS
from modules.generation.output.tool_parsers.scanner import CallScanner
from modules.generation.output.tool_parsers.syntaxes import BARE_SYNTAXES, CALL_TAGS, SYNTAXES
from modules.params import Sampling
from modules.types import BackendRequest, Tool, ToolUse

from ..conftest import samples
from ..support.replies import Reply, cut, parse
from ..support.tiny_models import byte_tokenizer

PROPERTIES = {"city": {"type": "string"}, "code": {"type": "string"}, "days": {"type": "integer"}}
WEATHER = Tool("get_weather", "Looks outside.", {"type": "object", "properties": PROPERTIES})
USE = ToolUse((WEATHER,))
ARGUMENTS = {"city": 'São "Paulo"', "code": "007", "days": 2}
CALL = ("get_weather", ARGUMENTS)
JSON = json.dumps(ARGUMENTS)
WHOLE = f'{{"name": "get_weather", "arguments": {JSON}}}'
COMMAND = f'{{"tool_name": "get_weather", "parameters": {JSON}}}'
PYTHON = """[get_weather(city='São "Paulo"', code="007", days=2)]"""


def each(form):
    """Write every argument in `form`."""
    return "".join(
        form.format(key=key, value=value, is_string=json.dumps(isinstance(value, str)))
        for key, value in ARGUMENTS.items()
    )


DSML = (
    '<｜DSML｜invoke name="get_weather">\n'
    + each('<｜DSML｜parameter name="{key}" string="{is_string}">{value}</｜DSML｜parameter>\n')
    + "</｜DSML｜invoke>\n"
)
REPLIES = {
    "Hermes": f"<tool_call>\n{WHOLE}\n</tool_call>",
    "Apriel": f"<tool_calls>[{WHOLE}]</tool_calls>",
    "Granite 3": f"<|tool_call|>[{WHOLE}]<|/tool_call|>",
    "FireFunction": f" functools[{WHOLE}]",
    "Nemotron Nano 2": f"<TOOLCALL>[{WHOLE}]</TOOLCALL>",
    "Command": f"<|START_ACTION|>[\n{COMMAND}\n]<|END_ACTION|>",
    "Command R+": f"Action:\n```json\n[{COMMAND}]```",
    "Mistral Nemo": f"[TOOL_CALLS][{WHOLE}]",
    "Llama 3": f"<|python_tag|>{WHOLE.replace('arguments', 'parameters')}<|eom_id|>",
    "GigaChat 3": f"<|message_sep|>\n\nfunction call<|role_sep|>\n{WHOLE}",
    "GigaChat 3.1": f"<|function_call|>{WHOLE}",
    "Inkling": f"<|message_model|>get_weather<|content_invoke_tool_json|>{WHOLE}<|end_message|>",
    "Inkling, first": f"get_weather<|content_invoke_tool_json|>{WHOLE}<|end_message|>",
    "K2 Horizon, JSON": f"<ifm|tool_calls><ifm|tool_call>{WHOLE}</ifm|tool_call></ifm|tool_calls>",
    "Apertus": f'<|tools_prefix|>[{{"get_weather": {JSON}}}]<|tools_suffix|>',
    "Mistral": f"[TOOL_CALLS]get_weather[CALL_ID]a1b2c3d4e[ARGS]{JSON}",
    "gpt-oss": "<|channel|>commentary to=functions.get_weather<|constrain|>json<|message|>"
    f"{JSON}<|call|>",
    "Gemma 4": '<|tool_call>call:get_weather{city:<|"|>São "Paulo"<|"|>,code:<|"|>007<|"|>,days:2}'
    "<tool_call|>",
    "DeepSeek R1": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>get_weather\n"
    f"```json\n{JSON}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V3.1": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>get_weather<｜tool▁sep｜>"
    f"{JSON}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "Kimi K2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_weather:0"
    f"<|tool_call_argument_begin|>{JSON}<|tool_call_end|><|tool_calls_section_end|>",
    "Solar Open": "<|tool_calls|><|tool_call:begin|>a1<|tool_call:name|>get_weather"
    f"<|tool_call:args|>{JSON}<|tool_call:end|>",
    "Functionary": f"<function=get_weather>{JSON}</function>",
    "Qwen3-Coder": "<tool_call>\n<function=get_weather>\n"
    + each("<parameter={key}>\n{value}\n</parameter>\n")
    + "</function>\n</tool_call>",
    "Seed-OSS": "<seed:tool_call>\n<function=get_weather>\n"
    + each("<parameter={key}>{value}</parameter>\n")
    + "</function>\n</seed:tool_call>",
    "GLM": "<tool_call>get_weather\n"
    + each("<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>\n")
    + "</tool_call>",
    "Hy3": "<tool_calls:opensource><tool_call:opensource>get_weather<tool_sep:opensource>"
    + each(
        "<arg_key:opensource>{key}</arg_key:opensource>"
        "<arg_value:opensource>{value}</arg_value:opensource>"
    )
    + "</tool_call:opensource></tool_calls:opensource>",
    "K2 Horizon": "<ifm|tool_calls><ifm|tool_call>get_weather\n"
    + each("<ifm|arg_key>{key}</ifm|arg_key><ifm|arg_value>{value}</ifm|arg_value>")
    + "</ifm|tool_call></ifm|tool_calls>",
    "MiniMax M2": '<minimax:tool_call>\n<invoke name="get_weather">\n'
    + each('<parameter name="{key}">{value}</parameter>\n')
    + "</invoke>\n</minimax:tool_call>",
    "DeepSeek V3.2": f"<｜DSML｜function_calls>\n{DSML}</｜DSML｜function_calls>",
    "DeepSeek V4": f"<｜DSML｜tool_calls>\n{DSML}</｜DSML｜tool_calls>",
    "Muse": ' to=get_weather<|message|><atem:function_calls>\n<atem:invoke name="get_weather">\n'
    + each('<atem:parameter name="{key}">{value}</atem:parameter>\n')
    + "</atem:invoke>\n</atem:function_calls>",
    "MiniCPM5": '<function name="get_weather">'
    + each('<param name="{key}"><![CDATA[{value}]]></param>')
    + "</function>",
    "Kimi K3": '<|open|>tools<|sep|><|open|>call tool="get_weather" index="1"<|sep|>'
    + each('<|open|>argument key="{key}" type="any"<|sep|>{value}<|close|>argument<|sep|>')
    + "<|close|>call<|sep|><|close|>tools<|sep|>",
    "MiniMax M3": (
        '~<tool_call>\n~<invoke name="get_weather">'
        + each("~<{key}>{value}~</{key}>")
        + "~</invoke>\n~</tool_call>"
    ).replace("~", "]<]minimax[>["),
    "LFM2": f"<|tool_call_start|>{PYTHON}<|tool_call_end|>",
    "Bare JSON": WHOLE,
    "Bare Python": PYTHON,
}
HERMES = REPLIES["Hermes"]
QWEN = REPLIES["Qwen3-Coder"]
EVERY_SYNTAX = [*SYNTAXES, *BARE_SYNTAXES]
# Any of these may be a special token.
SPECIAL_TOKEN = re.compile(
    r"(?<!>\[)</?[a-zA-Z|][^<>\s=]*>|<｜[^<>\s]+｜>|\[[A-Z_]+\]"
    r"|｜DSML｜|\]<\]minimax\[>\[|<function(?= )|<param(?= )"
)


def scan(pieces, use=USE):
    reply = parse(pieces, use)
    return reply.text, reply.calls


@pytest.mark.parametrize("syntax", EVERY_SYNTAX)
def test_each_syntax_is_read_however_it_is_cut(syntax):
    reply = REPLIES[syntax]
    for size in (1, 2, 5, len(reply)):
        assert scan(cut(reply, size)) == ("", [CALL])


@pytest.mark.parametrize("syntax", EVERY_SYNTAX)
def test_a_long_argument_streams_while_it_is_written(syntax):
    before, _, after = REPLIES[syntax].partition("Paulo")
    scanner = CallScanner(USE)
    [first] = scanner.add(before)
    assert first.name == "get_weather"
    assert first.arguments_text == '{"city": "São \\"'
    assert scanner.add("Paulo") == [ToolCallDelta(first.id, "get_weather", "Paulo")]
    last, call = scanner.add(after) + scanner.finish()
    assert call == ToolCall(first.id, *CALL)
    assert f"{first.arguments_text}Paulo{last.arguments_text}" == call.arguments_text


@pytest.mark.parametrize("syntax", EVERY_SYNTAX)
def test_a_call_that_is_cut_off_is_text(syntax):
    reply = REPLIES[syntax].partition("007")[0]
    assert scan(reply) == (reply, [])


@pytest.mark.parametrize("syntax", EVERY_SYNTAX)
def test_both_engines_keep_the_special_tokens_of_a_call(syntax):
    tokens = set(SPECIAL_TOKEN.findall(REPLIES[syntax]))
    request = BackendRequest([1], Sampling(), keep_special=CALL_TAGS)
    assert tokens <= set(completion_body(request, 64, [])["preserved_tokens"])
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(sorted(tokens), special_tokens=True)
    vocabulary = Tokenizer(tokenizer, [])
    detokenizer = IncrementalDetokenizer(vocabulary, [], CALL_TAGS)
    pieces = [detokenizer.add(token) for token in vocabulary.encode(REPLIES[syntax], False)]
    assert scan(pieces) == ("", [CALL])


TEXTS = st.lists(st.sampled_from("a \"'\\/u\n\x01é😀{}[],:<>")).map("".join)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@given(JSON_VALUES, st.booleans(), st.sampled_from([None, 2]), st.integers(1, 9))
def test_any_json_is_read_as_it_was_written(value, ensure_ascii, indent, size):
    call = {"name": "get_weather", "arguments": {"any": value}}
    reply = f"<tool_call>{json.dumps(call, ensure_ascii=ensure_ascii, indent=indent)}</tool_call>"
    assert scan(cut(reply, size)) == ("", [("get_weather", {"any": value})])


@pytest.mark.parametrize(
    "calls",
    [
        r"""[get_weather(city='it\'s "so"\n\u00e9\\', days=-1.5e3), get_weather()]""",
        """[ get_weather( a = [1, 'b', None], b={'c': {"d": True}, 'e': false} ) ]""",
    ],
)
def test_python_calls_are_read_as_transformers_reads_them(calls):
    expected = [tuple(call.values()) for call in parse_content(calls, "python-call-list", {})]
    assert scan(f"<|tool_call_start|>{calls}<|tool_call_end|>") == ("", expected)


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        ('{"arguments": {"days": 2}, "name": "get_weather"}', {"days": 2}),
        (json.dumps({"name": "get_weather", "arguments": JSON}), ARGUMENTS),
        ("{'name': 'get_weather', 'arguments': {'a': [True, None,],}}", {"a": [True, None]}),
        (r'{"name": "get_weather", "arguments": {"a": "\d+ \ud83d"}}', {"a": r"\d+ \ud83d"}),
        ('{"name": "get_weather"}', {}),
        (f"{WHOLE[:-1]}\n</tool_call>", ARGUMENTS),
    ],
)
def test_careless_json_is_read(call, arguments):
    assert scan(f"<tool_call>{call}") == ("", [("get_weather", arguments)])


@pytest.mark.parametrize("cue", CALL_WRITERS)
def test_a_template_that_prints_no_calls_keeps_its_tools_and_gets_calls_in_its_own_syntax(cue):
    source = cue + "{{ tools | tojson }}{% for m in messages %}\n#{{ m.content }}{% endfor %}"
    template = ChatTemplate(source, tools=[WEATHER])
    calls = (ToolCall("one", *CALL),)
    turns = [
        Turn("user", "Cold?"),
        Turn("assistant", "", calls=calls),
        Turn("tool", "-5", calls=calls),
    ]
    first, _ = template.render(turns[:1])
    second, _ = template.render(turns)
    assert second.startswith(first)
    written = second.split("#")[2]
    assert written.startswith("<|tool_call")
    assert scan(written) == ("", [CALL])


def test_gpt_oss_can_call_a_tool_with_thinking_off():
    source = "{{ tools }}{{ messages[0].content }}<|start|>assistant{# " + FINAL_CHANNEL + " #}"
    question = [Turn("user", "Cold?")]
    assert ChatTemplate(source, thinking=False).render(question)[0].endswith(FINAL_CHANNEL)
    prompt, _ = ChatTemplate(source, thinking=False, tools=[WEATHER]).render(question)
    assert prompt.endswith(f"analysis<|message|>{END_OF_CHANNEL}")


def test_a_template_that_escapes_its_tools_still_gets_them():
    source = "Own: {{ tools | string }}{% for m in messages %}{{ m.content }}{% endfor %}"
    prompt, _ = ChatTemplate(source, tools=[WEATHER]).render([Turn("user", "Cold?")])
    assert prompt == f"Own: {[WEATHER.document()]}Cold?"


@pytest.mark.parametrize(
    ("written", "place"),
    [
        ("{'zip': '12', 'floors': [1], 'lit': True}", {"zip": "12", "floors": [1], "lit": True}),
        ('{"floors": [1}', '{"floors": [1}'),
        ("None", None),
    ],
)
def test_a_value_between_tags_is_json_or_python_or_else_a_string(written, place):
    reply = f"<function=get_weather><parameter=place>{written}</parameter></function>"
    assert scan(reply) == ("", [("get_weather", {"place": place})])


def test_a_call_that_a_broken_call_quotes_is_not_made():
    reply = f"<function=get_weather><parameter=city>Write {HERMES} and"
    assert scan(reply) == (reply, [])


@pytest.mark.parametrize("prompt", ["", "Assistant: <think>\n"])
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (f"Look.\n{QWEN}", Reply("", [CALL], "Look.")),
        (f"Look.\n{QWEN}\n{HERMES}\n</think>\n", Reply("", [CALL, CALL], "Look.")),
        (f"Look.{QWEN}<tool_response>Made up", Reply("", [CALL], "Look.")),
        (f"Not {HERMES} but {QWEN}", Reply("", [CALL], f"Not {HERMES} but")),
        (f"Maybe {QWEN} No.</think>", Reply("", [], f"Maybe {QWEN} No.")),
        (f"Maybe {QWEN} No.", Reply("", [], f"Maybe {QWEN} No.")),
        (f"Maybe {QWEN}</think>Cold.", Reply("Cold.", [], f"Maybe {QWEN}")),
        (f"Like {QWEN}</think>{QWEN}", Reply("", [CALL], f"Like {QWEN}")),
        (
            f"{QWEN} gives <tool_response>.",
            Reply("", [], f"{QWEN} gives <tool_response>."),
        ),
    ],
)
def test_a_call_in_reasoning_counts_only_if_nothing_follows_it(prompt, written, expected):
    reply = written if prompt else f"<think>{written}"
    for size in (1, 4, len(reply)):
        assert parse(cut(reply, size), USE, prompt) == expected


def test_a_call_in_reasoning_that_was_cut_off_is_not_made():
    assert parse(f"<think>Maybe {QWEN}", USE, is_whole=False) == Reply("", [], f"Maybe {QWEN}")


@pytest.mark.parametrize("tags", REASONING_TAGS, ids=lambda tags: tags.opening)
def test_a_call_follows_each_familys_reasoning(tags):
    reply = parse(f"{tags.opening}Look.{tags.closing}{HERMES}", USE, prompt=f"{tags.cue} Go")
    assert reply == Reply("", [CALL], "Look.")


@pytest.mark.parametrize(
    ("prompt", "written", "text"),
    [
        ("between <response></response>.", "<think>a</think><response>b</response>", "b"),
        ("Write XML.", "<think>a</think><response>b</response>", "<response>b</response>"),
        ("Think.", "Here are my reasoning steps: a", "Here are my reasoning steps: a"),
        ("", "<|START_RESPONSE|>b<|END_RESPONSE|>", "b"),
        ("<|START_RESPONSE|>", "b<|END_RESPONSE|>", "b"),
        ("", "Write <|END_RESPONSE|>.", "Write <|END_RESPONSE|>."),
        (
            "",
            f"<|channel|>commentary<|message|>b{END_OF_CHANNEL}{REPLIES['gpt-oss']}",
            "b",
        ),
    ],
)
def test_the_tags_around_an_answer_are_left_out(prompt, written, text):
    assert parse(written, USE, prompt).text == text


def test_the_output_processor_reports_a_calls_pieces_in_order(app, launcher):
    launcher.script = ["<think>Hm.</think>Wait. ", *cut(QWEN, 9), *cut(HERMES, 9), " Done."]
    prompt = ChatPromptRequest([Turn("user", "Cold?")], tool_use=USE)
    generation = app.pipeline.start(GenerationRequest(prompt=prompt, sampling=Sampling()))
    events = [event for event in generation.stream if not isinstance(event, Token) or event.text]
    kinds = [type(event) for event in events if not isinstance(event, Progress)]
    assert [kind for kind, _ in groupby(kinds)] == [
        *(Token, ToolCallDelta, ToolCall, ToolCallDelta, ToolCall, Token, Done)
    ]


def test_words_around_calls_stay_and_a_call_may_have_no_arguments():
    reply = f"One moment.\n{HERMES}\n<tool_call>get_weather</tool_call> Done."
    assert scan(reply) == ("One moment. Done.", [("get_weather", ARGUMENTS), ("get_weather", {})])
    assert len(scan(reply, ToolUse((WEATHER,), is_parallel=False))[1]) == 1


@given(
    st.lists(
        st.sampled_from(
            [
                "<tool_call>",
                "</tool_call>",
                '{"name": "other"}',
                "{",
                " ",
                "a",
                "\n",
                "[TOOL_CALLS]",
                "<function=a>",
                WHOLE[:-1].replace("2}", ""),
            ]
        )
    )
)
def test_what_is_no_call_comes_back_unchanged(pieces):
    assert scan(pieces) == ("".join(pieces), [])


@pytest.mark.parametrize("path", samples("chat-templates/*.jinja"))
def test_a_real_template_keeps_tools_calls_and_results_and_its_call_is_read_back(path):
    tokens = {"bos_token": "", "eos_token": ""}
    template = ChatTemplate(path.read_text("utf-8"), special_tokens=tokens, tools=[WEATHER])
    calls = ToolCall("one", "get_weather", ARGUMENTS), ToolCall("two", "get_weather", {"days": 77})
    results = [Turn("tool", f"Result {call.id}", calls=(call,)) for call in calls]
    prompt, _ = template.render(
        [Turn("user", "Question"), Turn("assistant", "", calls=calls), *results]
    )
    assert all(
        part in prompt for part in ("Looks outside.", "Paulo", "77", "Result one", "Result two")
    )

    written = prompt.rpartition("Question")[2].partition("Result one")[0]
    start = written.find('{"name"') if "Llama-3" in path.name else 0
    assert scan([written[start:]])[1][0] == ("get_weather", ARGUMENTS)


@pytest.mark.parametrize(
    "reply",
    [
        "<function=get_weather><parameter=city>\nOslo\n</function>",
        "<function=get_weather><parameter=city>\nOslo\n<parameter=days>\n1\n</parameter></function>",
        '{"name": "get_weather", "summary": "cold"}',
        "Results come in <tool_response> tags.",
    ],
)
def test_what_only_looks_like_a_call_is_text(reply):
    assert scan(reply) == (reply, [])


EXAMPLE = f"<tool_call>{WHOLE}</tool_call>"


@pytest.mark.parametrize(
    "form", ["Write `{}` to call.", "Like this:\n```xml\n{}\n```\nThat is all."]
)
def test_a_call_in_code_is_an_example(form):
    reply = form.format(EXAMPLE)
    assert scan(reply) == (reply, [])


@pytest.mark.parametrize(
    "before",
    ["```xml\n", "I run `ls`. ", "A stray `\n", "So:\n```\nls `pwd\n```\n", "So:\n```\nls```"],
)
def test_a_call_after_code_is_made(before):
    assert scan(before + EXAMPLE) == (before.rstrip(), [CALL])


@pytest.mark.parametrize(
    "start", ["send(to=", "{", '{"name": "get_weather", "arguments": {"days": ']
)
def test_text_that_began_like_a_call_is_not_held_back_for_long(start):
    reply = start + "1" * 600
    scanner = CallScanner(USE)
    found = [item for character in reply for item in scanner.add(character)]
    assert "".join(item for item in found if isinstance(item, str)) == reply


def test_a_value_may_hold_tags_and_follows_its_schema():
    shapes = {"a": {"$ref": "#/$defs/A"}, "b": {"enum": [1]}, "c": {"type": ["string", "null"]}}
    tool = Tool("f", "", {"properties": shapes, "$defs": {"A": {"type": "object"}}})
    values = {"a": '{"x": 1}', "b": "1", "c": "</function><tool_response>"}
    body = "".join(f"<parameter={key}>{value}</parameter>" for key, value in values.items())
    reply = f'<function=f>{body}</function><function=f>{{"b": 1}}</function><tool_response>Made up'
    expected = [("f", {"a": {"x": 1}, "b": 1, "c": values["c"]}), ("f", {"b": 1})]
    assert scan(reply, ToolUse((tool,))) == ("", expected)


@pytest.mark.parametrize(
    "schema",
    [
        {"$id": "a", "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"format": "odd"}}},
        {"$ref": "#/$defs/N", "$defs": {"N": {"properties": {"a": {"$ref": "#/$defs/N"}}}}},
        {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"properties": {"pattern": {"type": "string", "pattern": "(?=a)a"}}},
    ],
)
def test_a_required_call_takes_the_schemas_that_clients_send(schema):
    other = Tool("other", "", {"type": "object", "properties": {}, **schema})
    assert "get_weather" not in call_grammar(ToolUse((WEATHER, other), ("other",)), None).source


def test_with_a_format_a_reply_may_still_be_a_call():
    answer = compile_grammar("json_schema", '{"required": ["verdict"]}')
    either = call_grammar(ToolUse((WEATHER,)), answer).source
    assert ("verdict" in either, "get_weather" in either) == (True, True)
