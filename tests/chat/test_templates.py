"""Templates and modes."""

import dataclasses

import pytest

from modules.callbacks import ToolCall
from modules.chat.prompt.chat_template import ChatTemplate
from modules.chat.prompt.modes import ChatFormat, Names
from modules.chat.prompt.turns import NEW_REPLY, Turn
from modules.errors import BadInput
from modules.settings import BUNDLED
from modules.store.records import ChatSettings

from ..conftest import samples
from ..support.chatting import ME, Chatter

AWKWARD_CHAT = [
    Turn("system", "You keep an inn."),
    Turn("assistant", "Come in out of the rain."),
    Turn("user", "Thank you."),
    Turn("user", "Is there soup?"),
    Turn("assistant", "There is always soup."),
    Turn("system", "Night falls."),
    Turn("user", "And a bed?"),
]
PLAIN_CHAT = [Turn("system", "S"), Turn("user", "U1"), Turn("assistant", "A1"), Turn("user", "U2")]
STRICT = """{% for m in messages %}
{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('no') }}{% endif %}
<{{ m.role }}>{{ m.content | trim }}{% endfor %}"""
FORGETFUL = "{% for m in messages if m.role != 'system' %}<{{ m.role }}>{{ m.content }}{% endfor %}"
HOISTING = "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}" + FORGETFUL
# Like Mistral Nemo's, it prints the system prompt only if the user has the last word.
SYSTEM_LAST = """{% for m in messages if m.role != 'system' %}<{{ m.role }}>
{%- if loop.last and m.role == 'user' and messages[0].role == 'system' %}
{{- messages[0].content + '\\n\\n' }}{% endif %}{{ m.content }}{% endfor %}"""
CALL = ToolCall("a", "look", {"where": "cellar"})
THINKING = FORGETFUL + "<assistant><think>{{ '</think>' if not enable_thinking }}"
NAMES = Names("Ann", "Maud")
SHIPPED = sorted((BUNDLED / "templates").glob("*.jinja"))


def template(source, name=None):
    return ChatTemplate(source, name, {"bos_token": "<s>", "eos_token": "</s>"})


def shipped(name):
    return template((BUNDLED / "templates" / f"{name}.jinja").read_text(encoding="utf-8"), name)


def assert_loses_nothing(source):
    """For a new reply, for one that is begun, and for the user's own next message."""
    answered = [*AWKWARD_CHAT, Turn("assistant", "Upstairs.")]
    for turns, unfinished in [
        (AWKWARD_CHAT, Turn("assistant", "")),
        (AWKWARD_CHAT, Turn("assistant", "Of course, ")),
        (answered, Turn("user", "Then I ")),
    ]:
        text, _ = template(source).render(turns, unfinished)
        positions = [text.index(turn.text) for turn in turns[1:]]
        assert positions == sorted(positions)
        assert all(text.count(turn.text) == 1 for turn in turns)
        assert text.endswith(unfinished.text)


@pytest.mark.parametrize("source", [STRICT, FORGETFUL, HOISTING], ids=["refuses", "drops", "moves"])
def test_a_template_gets_the_chat_in_a_shape_that_loses_nothing(source):
    assert_loses_nothing(source)


@pytest.mark.parametrize("path", [*SHIPPED, *samples("chat-templates/*.jinja")])
def test_real_templates_lose_nothing(path):
    assert_loses_nothing(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("name", "expected", "ends"),
    [
        (
            "Alpaca",
            "S\n\n### Instruction:\nU1\n\n### Response:\nA1\n\n"
            "### Instruction:\nU2\n\n### Response:\n",
            ("\n### Response:", "\n### Instruction:"),
        ),
        (
            "ChatML",
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU1<|im_end|>\n<|im_start|>assistant\n"
            "A1<|im_end|>\n<|im_start|>user\nU2<|im_end|>\n<|im_start|>assistant\n",
            ("<|im_end|>",),
        ),
        (
            "Llama-v2",
            "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nU1 [/INST] A1 </s><s>[INST] U2 [/INST]",
            ("[/INST]", "[INST]"),
        ),
        (
            "Llama-v3",
            "<s><|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nU1<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\nA1<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nU2<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
            ("<|eot_id|>",),
        ),
        ("Mistral", "<s>[INST] S\n\nU1 [/INST] A1</s>[INST] U2 [/INST]", ("[/INST]", "[INST]")),
        ("Vicuna-v1.1", "S USER: U1 ASSISTANT: A1</s>USER: U2 ASSISTANT:", ("ASSISTANT:", "USER:")),
    ],
)
def test_the_shipped_templates_write_their_formats_and_stop_at_their_marks(name, expected, ends):
    result = ChatFormat("instruct", shipped(name)).render(PLAIN_CHAT, NAMES)
    assert (result.text, result.stops) == (expected, ends)


def test_a_system_prompt_that_goes_last_stays_there_when_the_model_goes_on():
    asked, _ = template(SYSTEM_LAST).render(PLAIN_CHAT)
    assert asked == "<user>U1<assistant>A1<user>S\n\nU2"
    spoken, _ = template(SYSTEM_LAST).render([*PLAIN_CHAT, Turn("assistant", "A2")])
    assert spoken == f"{asked}<assistant>A2"


@pytest.mark.parametrize("path", samples("chat-templates/*Nemo-Instruct*.jinja"))
@pytest.mark.parametrize(
    ("later", "unfinished"),
    [
        ([Turn("assistant", "A2")], NEW_REPLY),
        ([], Turn("assistant", "A2")),
        ([Turn("assistant", "", calls=(CALL,)), Turn("tool", "Ale.", calls=(CALL,))], NEW_REPLY),
    ],
    ids=["speak next", "continue", "tool round"],
)
def test_mistral_nemos_prompt_is_only_extended_when_the_model_goes_on(path, later, unfinished):
    nemo = template(path.read_text(encoding="utf-8"))
    asked, _ = nemo.render(PLAIN_CHAT)
    extended, _ = nemo.render([*PLAIN_CHAT, *later], unfinished)
    assert extended.startswith(asked)


def test_a_tolerant_template_gets_the_chat_as_it_is_and_writes_its_own_bos():
    source = "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}{% endfor %}{{ messages }}"
    result = ChatFormat("instruct", template(source)).render(AWKWARD_CHAT, NAMES)
    assert result.text.startswith("<s>sauuasu")
    assert not result.needs_special_tokens


@pytest.mark.parametrize("source", ["{% if %}", "{{ ''.__class__.__mro__[1] }}", "nothing"])
def test_a_useless_template_is_an_error(source):
    with pytest.raises(BadInput, match="chat template cannot format"):
        template(source).render(AWKWARD_CHAT)


def test_chat_mode_is_a_script_and_chat_instruct_asks_for_its_next_line():
    script = "You keep an inn.\nMaud: Come in out of the rain.\nAnn: Thank you."
    chat = ChatFormat("chat", shipped("Mistral")).render(AWKWARD_CHAT[:3], NAMES)
    assert (chat.text, chat.needs_special_tokens) == (f"{script}\nMaud:", True)
    assert chat.stops == ("\nAnn:", "\nMaud:")
    both = ChatFormat("chat-instruct", shipped("Mistral")).render(AWKWARD_CHAT[:3], NAMES)
    assert both.text.endswith(f"what Maud says next, and nothing else.\n\n{script} [/INST] Maud:")
    assert both.stops == ("[/INST]", "[INST]", *chat.stops)


@pytest.mark.parametrize("path", samples("chat-templates/*.jinja"))
def test_the_thinking_switch_is_offered_where_a_template_has_one(path):
    has_one = any(
        name in path.name
        for name in ("Qwen3-0.6B", "QwQ", "R1", "gpt-oss", "Qwen3.5", "gemma-4", "SmolLM3", "GLM")
    )
    assert template(path.read_text(encoding="utf-8")).offers_thinking == has_one


@pytest.mark.parametrize("mode", ["instruct", "chat-instruct"])
def test_thinking_that_the_template_opens_is_reasoning_and_can_be_switched_off(app, launcher, mode):
    launcher.backends[0].info = dataclasses.replace(launcher.info, chat_template=THINKING)
    launcher.script = ["a", "</think>", "b"]
    reply = Chatter(app, settings=ChatSettings(mode=mode)).send("Hi").finished[-1]
    assert (reply.reasoning, reply.text) == ("a", "b")
    launcher.script = ["b"]
    reply = Chatter(app, settings=ChatSettings(mode=mode, thinking=False)).send("Hi").finished[-1]
    assert (reply.reasoning, reply.text) == ("", "b")


def test_the_mode_follows_the_model_and_a_template_is_kept_for_one_model(app, launcher):
    def prompt(mode=None):
        return Chatter(app, settings=ChatSettings(mode=mode)).prompt("Hi").text

    app.templates.choose(ME, "alpha", "mistral")
    assert prompt() == "[INST] Hi [/INST]"
    launcher.info = dataclasses.replace(launcher.info, chat_template=None)
    app.models.switch("beta").result()
    assert prompt() == "User: Hi\nAssistant:"
    assert prompt("instruct").endswith("### Instruction:\nHi\n\n### Response:\n")
    app.models.switch("alpha").result()
    assert prompt() == "[INST] Hi [/INST]"
    with pytest.raises(BadInput, match="no template named"):
        app.templates.choose(ME, "alpha", "Nonesuch")
