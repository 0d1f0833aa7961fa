"""The Python interface, as docs/api.md offers it."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import modules as inglenook
from benchmarks.servers import workers_of

from .support.scripted import PAUSE, eventually, words

HELLO = "Hello there, friend."
SEEDED = {"seed": 1, "max_new_tokens": 30, "ignore_eos": True}


@pytest.fixture
def scripted(app):
    return inglenook.Model(app)


@pytest.fixture(scope="module")
def data_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def model(tiny_llama, data_folder):
    with inglenook.load(
        tiny_llama, device="cpu", context_length=128, user_data_dir=data_folder
    ) as model:
        yield model


def test_a_reply_streams_in_pieces_and_then_has_its_totals(scripted, launcher):
    reply = scripted.chat("Hi")
    assert list(reply) == words(HELLO)
    assert reply.text == HELLO
    assert reply.read() == HELLO
    assert reply.finish_reason == "stop"
    assert reply.prompt_tokens == len("[user]Hi\n[assistant] ")
    assert reply.completion_tokens == 3


def test_leaving_the_loop_early_cancels_the_work(scripted, launcher):
    launcher.script = ["One", PAUSE, " two"]
    reply = scripted.complete("Count:")
    for _ in reply:
        break
    assert eventually(lambda: launcher.endings) == ["cancelled"]
    assert reply.read() == "One"


def test_a_conversation_is_given_in_openais_form(scripted, launcher):
    call = {"id": "a", "type": "function", "function": {"name": "tide", "arguments": "{}"}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Is it low?"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Low."},
    ]
    scripted.chat(messages).read()
    assert launcher.last_prompt.startswith("[system]Be brief.\n[user]Is it low?\n[assistant]<tool_")
    assert launcher.last_prompt.endswith("Low.\n</tool_response>\n[assistant] ")


def test_a_completion_has_no_template(scripted, launcher):
    scripted.complete("Once upon").read()
    assert launcher.last_prompt == "Once upon"


def test_reasoning_is_kept_apart(scripted, launcher):
    launcher.script = ["<think>", "Hm.", "</think>", "Yes."]
    reply = scripted.chat("Well?")
    assert reply.read() == "Yes."
    assert reply.reasoning == "Hm."


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({}, "<think>"),
        ({"enable_thinking": False}, "</think>\n\n"),
        ({"response_format": {"type": "json_object"}}, "</think>\n\n"),
    ],
)
def test_thinking_is_off_when_asked_and_under_a_format(scripted, launcher, options, ending):
    backend = launcher.backends[-1]
    template = "{% for m in messages %}{{ m.content }}{% endfor %}<think>"
    backend.info = replace(backend.info, chat_template=template)
    scripted.chat("Well?", **options).read()
    assert launcher.last_prompt.endswith(ending)


@pytest.mark.parametrize("stop", [" friend", [" friend", "never"]])
def test_a_stop_string_ends_the_reply(scripted, stop):
    assert scripted.chat("Hi", stop=stop).read() == "Hello there,"


def test_options_win_over_a_preset(scripted, launcher, app):
    presets = app.settings.user_data / "presets"
    presets.mkdir()
    (presets / "Mine.yaml").write_text("temperature: 0.4\ntop_k: 5\n", encoding="utf-8")
    scripted.chat("Hi", preset="Mine", top_k=7, top_p=None).read()
    sampling = launcher.requests[-1].sampling
    assert sampling.temperature == 0.4
    assert sampling.top_k == 7
    assert sampling.top_p == 1


@pytest.mark.parametrize(
    ("messages", "options", "words"),
    [
        ("Hi", {"top_p": 7}, "top_p must be"),
        ("Hi", {"heat": 1}, "heat is not an option"),
        ("Hi", {"preset": "Absent"}, "no preset named 'Absent'"),
        ("Hi", {"response_format": {"type": "json_schema"}}, "needs a schema"),
        ([], {}, "messages must not be empty"),
        ([{"role": "narrator", "content": "Hi"}], {}, "messages.0.role must be"),
        ("word " * 500, {}, "context holds 2048"),
    ],
)
def test_bad_input_names_what_is_wrong(scripted, messages, options, words):
    with pytest.raises(inglenook.InglenookError, match=words):
        scripted.chat(messages, **options)


def test_a_real_model_gives_one_text_for_one_seed(model):
    reply = model.chat("Hi", **SEEDED)
    assert "".join(reply) == model.chat("Hi", **SEEDED).read()
    assert reply.text != model.chat("Hi", **SEEDED | {"seed": 2}).read()
    assert reply.finish_reason == "length"
    assert reply.completion_tokens == 30


def test_load_takes_the_models_settings(model):
    reply = model.complete("Hi", ignore_eos=True)
    reply.read()
    assert reply.prompt_tokens + reply.completion_tokens == 128


def test_a_real_model_follows_a_format(model):
    schema = {"enum": ["yes", "no"]}
    wanted = {"type": "json_schema", "json_schema": {"schema": schema}}
    assert json.loads(model.chat("Well?", response_format=wanted).read()) in schema["enum"]


def test_several_threads_share_a_model(model):
    greedy = SEEDED | {"temperature": 0}
    prompts = ["One", "Two", "Three"]
    alone = [model.complete(prompt, **greedy).read() for prompt in prompts]
    with ThreadPoolExecutor() as pool:
        together = list(pool.map(lambda prompt: model.complete(prompt, **greedy).read(), prompts))
    assert together == alone


def test_nothing_is_stored(model, data_folder):
    model.chat("Hi", max_new_tokens=1).read()
    assert not (data_folder / "inglenook.db").exists()


@pytest.mark.long
def test_closing_ends_the_models_process(tiny_llama, tmp_path):
    before = set(workers_of(psutil.Process()))
    with inglenook.load(tiny_llama, device="cpu", user_data_dir=tmp_path) as model:
        started = set(workers_of(psutil.Process())) - before
        assert started
    assert not any(process.is_running() for process in started)
    with pytest.raises(inglenook.InglenookError, match="No model is loaded"):
        model.chat("Hi")


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("absent", {}, "no model named 'absent'"),
        ("absent", {"colour": "red"}, "colour is not accepted"),
        ("absent", {"context_length": 1}, "context_length must be"),
    ],
)
def test_a_bad_load_names_what_is_wrong(name, settings, words, tmp_path):
    with pytest.raises(inglenook.InglenookError, match=words):
        inglenook.load(name, user_data_dir=tmp_path, **settings)


def test_the_package_is_marked_as_typed():
    assert Path(inglenook.__file__).with_name("py.typed").exists()


def test_a_completion_takes_token_ids_too(scripted, launcher):
    scripted.complete([72, 105]).read()
    assert launcher.requests[-1].prompt == [72, 105]
