import dataclasses
from itertools import pairwise

import pytest

from modules.chat.prompts import Conversation
from modules.chat.templates import Turn, render
from modules.errors import BadInput
from modules.store.records import ChatCharacter

from .conftest import samples
from .support.scripted import ScriptedBackend

AWKWARD_CHAT = [
    Turn("system", "You keep an inn."),
    Turn("assistant", "Come in out of the rain."),
    Turn("user", "Thank you."),
    Turn("user", "Is there soup?"),
    Turn("assistant", "There is always soup."),
    Turn("system", "Night falls."),
    Turn("user", "And a bed?"),
]
STRICT = """{% for m in messages %}
{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('no') }}{% endif %}
<{{ m.role }}>{{ m.content | trim }}{% endfor %}"""
FORGETFUL = "{% for m in messages if m.role != 'system' %}<{{ m.role }}>{{ m.content }}{% endfor %}"


def rendered(stage, template, turns=AWKWARD_CHAT):
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    info = dataclasses.replace(stage.info, chat_template=template, special_tokens=tokens)
    return render(info, turns, "Maud")


def assert_whole_and_in_order(text):
    positions = [text.index(turn.text) for turn in AWKWARD_CHAT if turn.role != "system"]
    assert positions == sorted(positions)
    assert all(text.count(turn.text) == 1 for turn in AWKWARD_CHAT)


@pytest.mark.parametrize("template", [STRICT, FORGETFUL], ids=["refuses roles", "drops text"])
def test_a_template_gets_the_chat_in_a_shape_that_loses_nothing(stage, template):
    assert_whole_and_in_order(rendered(stage, template).text)


@pytest.mark.parametrize("path", samples("chat-templates/*.jinja"))
def test_real_templates_lose_nothing(stage, path):
    assert_whole_and_in_order(rendered(stage, path.read_text(encoding="utf-8")).text)


def test_a_tolerant_template_gets_the_chat_as_it_is_and_writes_its_own_bos(stage):
    result = rendered(
        stage, "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}{% endfor %}{{ messages }}"
    )
    assert result.text.startswith("<s>sauuasu")
    assert not result.needs_special_tokens


@pytest.mark.parametrize("template", ["{% if %}", "{{ ''.__class__.__mro__[1] }}", "nothing"])
def test_a_useless_template_is_an_error(stage, template):
    with pytest.raises(BadInput, match="chat template cannot format"):
        rendered(stage, template)


def test_a_model_without_a_template_gets_a_script(stage):
    result = rendered(stage, None, AWKWARD_CHAT[:3])
    assert (
        result.text == "You keep an inn.\nMaud: Come in out of the rain.\nUser: Thank you.\nMaud:"
    )
    assert (result.stops, result.needs_special_tokens) == (("\nUser:", "\nMaud:"), True)


class FourCharactersAToken(ScriptedBackend):
    def encode(self, text, add_special_tokens):
        return list(map(ord, text[::4]))


def test_old_turns_go_whole_and_in_large_steps(stage):
    backend, turns, prompts = FourCharactersAToken(stage), [], []
    character = ChatCharacter(id="Maud", name="Maud", context="You keep an inn.")
    for number in range(150):
        turns.append(Turn("user", f"Question {number}: " + "why " * 20))
        prompt = Conversation(turns, character).fitted_prompt(backend, reply_tokens=4096)
        assert prompt.text.startswith("[system]You keep an inn.\n[user]Question ")
        assert prompt.text.endswith(f"{turns[-1].text}\n[assistant] ")
        assert len(prompt.tokens) <= 2048 * 3 / 4
        assert not prompt.dropped_messages or len(prompt.tokens) > 2048 * 0.45
        prompts.append(prompt)
        turns.append(Turn("assistant", "because " * 15))
    overflowing = [prompt for prompt in prompts if prompt.dropped_messages]
    extended = [b.text.startswith(a.text.removesuffix(" ")) for a, b in pairwise(overflowing)]
    assert len(extended) > 100
    assert sum(extended) / len(extended) > 0.85


def test_the_newest_turn_is_never_cut(stage):
    turns = [Turn("user", "old"), Turn("assistant", "reply"), Turn("user", "x" * 1900 + "?")]
    prompt = Conversation(turns).fitted_prompt(ScriptedBackend(stage), reply_tokens=500)
    assert (prompt.dropped_messages, turns[-1].text in prompt.text) == (2, True)
