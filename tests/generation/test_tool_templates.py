"""What each of llama.cpp's chat templates writes as a reply is read back."""

import functools
import json
import re
from pathlib import Path

import jinja2.sandbox
import pytest

from modules.callbacks import ToolCall
from modules.chat.prompt.chat_template import ChatTemplate
from modules.chat.prompt.turns import Turn
from modules.types import Tool, ToolUse

from ..support.llama_cpp_source import SOURCE, needs_source
from ..support.replies import Reply, cut, parse

pytestmark = needs_source

MANUAL = (Path(__file__).parents[2] / "docs" / "tool-calls.md").read_text("utf-8")
UNSUPPORTED = re.findall(r"`([^`]+)\.jinja`", MANUAL.partition("## Not supported")[2])
SOURCES = {
    path.stem: path.read_text("utf-8")
    for path in sorted((SOURCE / "models" / "templates").glob("*.jinja"))
}
NAMES = [
    name
    for name, source in SOURCES.items()
    if re.search(r"""[.'"]tool_calls\b""", source) and name not in UNSUPPORTED
]
# A model's end tokens never reach the parser.
END_OF_TURN = re.compile(
    r"<\|im_end\|>|<\|eot(_id)?\|>|<\|end_of_(text|msg)\|>|<EOS>|<seed:eos>|<\|END_OF_TURN_TOKEN\|>"
    r"|<｜end▁of▁sentence｜>|<end_of_sentence>|\[e~\[|<SPECIAL_12>|<\|role_end\|>|</assistant>"
    r"|<\|content_model_end_sampling\|>|<\|return\|>|<turn\|>|<\|ifm\|im_end\|>|<sep>|<\|flush\|>"
    r"|<\|message_sep\|>\s*$|<｜hy_eos:opensource｜>|\n<\|end\|>|<\|assistant_end\|>"
    r"|<\|START_OF_TURN_TOKEN\|>"
)


def typed(kind, **more):
    return {"type": kind, "description": "Something.", **more}


PLACE = typed(
    "object",
    properties={"zip": typed("string"), "floors": typed("array", items=typed("integer"))},
    additionalProperties=typed("boolean"),
)
PROPERTIES = {
    "text": typed("string"),
    "code": typed("string"),
    "place": PLACE,
    "ratio": typed("number"),
    "urgent": typed("boolean"),
}
TOOL = Tool("send_note", "Sends it.", typed("object", properties=PROPERTIES, required=["code"]))
FIRST = {
    "text": 'She said "it\'s São 😀", <b>&amp;</b>\n\n  {a: [1]} in C:\\dir, (really).',
    "code": "007",
    "place": {"zip": "12", "floors": [1, -2], "lit": True},
    "ratio": 0.5,
    "urgent": False,
}
SECOND = {"code": "42"}
THOUGHT = "Let me see."
REASONING = dict.fromkeys(("reasoning_content", "thinking", "reasoning"), THOUGHT)
TOKENS = {"bos_token": "", "eos_token": "<EOS>"}
QUESTION = {"role": "user", "content": "Question"}


@functools.cache
def compiled(name):
    def raise_exception(message):
        raise jinja2.TemplateError(message)

    # Some of these change lists, which transformers' environment forbids.
    environment = jinja2.sandbox.SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
        value, ensure_ascii=ensure_ascii, default=list, **options
    )
    environment.globals |= {"raise_exception": raise_exception, "strftime_now": lambda _: "Today"}
    return environment.from_string(re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", SOURCES[name]))


def written(name, **message):
    """Return the prompt, and the text with which the template writes `message` after it."""
    thinking = {"enable_thinking": True, "reasoning_effort": "high"}
    render = functools.partial(compiled(name).render, tools=[TOOL.document()], **thinking, **TOKENS)
    prompt = render(messages=[QUESTION], add_generation_prompt=True)
    whole = render(messages=[QUESTION, {"role": "assistant", **message}])
    before, _, header = prompt.rpartition("Question")
    turn = whole.rpartition("Question")[2]
    while not turn.startswith(header):
        header = header[:-1]
    shared = re.sub(r"<[^>]*$", "", header)  # without half a tag
    # Command R+ puts an instruction before the turn, which its history leaves out.
    reply = END_OF_TURN.split(turn.removeprefix(shared).removeprefix("<|CHATBOT_TOKEN|>"))[0]
    # Apriel's history leaves out the opening of the reasoning.
    return (prompt if reply.startswith(THOUGHT) else before + shared), reply


def documents(*calls):
    return [
        {"id": f"abcdefgh{index}", "type": "function", "function": function}
        for index, function in enumerate({"name": TOOL.name, "arguments": one} for one in calls)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_calls_are_read_back_however_they_are_cut(name):
    calls = [FIRST, SECOND]
    content = None if "R1-Distill" in name else ""  # these write calls only without content
    try:
        prompt, reply = written(name, content=content, tool_calls=documents(*calls), **REASONING)
    except TypeError:  # it takes arguments only as JSON
        as_json = documents(*map(json.dumps, calls))
        prompt, reply = written(name, content=content, tool_calls=as_json, **REASONING)
    except jinja2.TemplateError:  # it refuses parallel calls
        prompt, reply = written(name, content=content, tool_calls=documents(FIRST), **REASONING)
    # Some templates write only the first call.
    expected = [(TOOL.name, call) for call in calls if call["code"] in reply]
    assert expected
    for size in (1, 2, 3, 7, 31, len(reply)):
        found = parse(cut(reply, size), ToolUse((TOOL,)), prompt)
        assert found.calls == expected
        assert found.text.strip() == ""
        assert found.reasoning.strip() == (THOUGHT if THOUGHT in reply else "")


@pytest.mark.parametrize("name", NAMES)
def test_reasoning_and_answer_are_read_back(name):
    content = "Yes, it is."
    if name == "NVIDIA-Nemotron-Nano-v2":  # it takes reasoning only as a part of the content
        content = f"{THOUGHT}</think>{content}"
    prompt, reply = written(name, content=content, **REASONING)
    for size in (1, 5, len(reply)):
        found = parse(cut(reply, size), ToolUse((TOOL,)), prompt)
        assert found.text.strip() == "Yes, it is."
        assert found.reasoning.strip() == (THOUGHT if THOUGHT in reply else "")


def own_template(name, **options):
    return ChatTemplate(SOURCES[name], special_tokens=TOKENS, tools=[TOOL], **options)


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_a_required_call_is_read_and_the_next_prompt_holds_it(name):
    question = Turn("user", "Question")
    prompt, start = own_template(name, thinking=False).render([question])
    assert start == ""  # a grammar cannot take over a reply that has begun
    forced = json.dumps({"name": TOOL.name, "arguments": FIRST})
    assert parse(forced, ToolUse((TOOL,)), prompt) == Reply(calls=[(TOOL.name, FIRST)])

    calls = (ToolCall("one", TOOL.name, FIRST),)
    turns = [question, Turn("assistant", "", calls=calls), Turn("tool", "Delivered", calls=calls)]
    prompt, _ = own_template(name).render(turns)
    assert "Sends it." in prompt
    assert "007" in prompt
    assert "Delivered" in prompt
