"""Their official clients, on a scripted backend."""

import anthropic
import httpx
import ollama
import pytest

from modules.errors import GenerationFailed

from .conftest import CALL, CITY, HI, WEATHER

TOOLS = [{"name": "weather", "input_schema": CITY}]


@pytest.fixture
def claude(url):
    with anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0) as client:
        yield client.messages


def test_anthropics_blocks_are_the_same_streamed_or_not(claude, launcher):
    launcher.script = list(f"<think>Hm.</think>Let me see.{CALL}")
    asked = {"model": "", "max_tokens": 500, "messages": HI, "tools": TOOLS, "system": "Be brief."}
    with claude.stream(**asked, thinking={"type": "adaptive"}) as stream:
        streamed = stream.get_final_message()
    for message in (streamed, claude.create(**asked)):
        thinking, text, use = message.content
        assert (thinking.thinking, text.text, use.input) == ("Hm.", "Let me see.", {"city": "Oslo"})
        assert (message.stop_reason, message.model) == ("tool_use", "alpha")
    del asked["max_tokens"]
    assert claude.count_tokens(**asked).input_tokens == len(launcher.last_prompt)


def test_anthropics_prefill_and_stop_sequence(claude, launcher):
    messages = [*HI, {"role": "assistant", "content": "Well,"}]
    message = claude.create(model="", max_tokens=9, messages=messages, stop_sequences=[" friend"])
    assert launcher.last_prompt.endswith("[assistant]Well,")
    assert (message.content[0].text, message.stop_sequence) == ("Hello there,", " friend")


def test_errors_have_each_dialects_shape(claude, url, launcher):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        claude.create(model="", max_tokens=0, messages=HI)
    assert refusal.value.body["error"]["type"] == "invalid_request_error"
    with pytest.raises(ollama.ResponseError, match=r"options\.top_p must be a number from 0 to 1"):
        ollama.Client(url).chat("any", HI, options={"top_p": 7})
    launcher.script = ["Half", GenerationFailed("It broke.")]
    with pytest.raises(anthropic.APIStatusError, match="It broke"):
        list(claude.create(model="", max_tokens=9, messages=HI, stream=True))
    with pytest.raises(ollama.ResponseError, match="It broke"):
        list(ollama.Client(url).generate("any", "Hi", stream=True))


def test_ollamas_options_thinking_and_calls(url, launcher):
    launcher.script = list(f"<think>Hm.</think>{CALL}")
    options = {"num_predict": 300, "repeat_penalty": 1.2, "repeat_last_n": -1, "num_ctx": 9}
    message = ollama.Client(url).chat("beta", HI, tools=[WEATHER], options=options).message
    assert (message.thinking, message.tool_calls[0].function.arguments) == ("Hm.", {"city": "Oslo"})
    used = launcher.requests[-1].sampling
    assert (used.max_new_tokens, used.repetition_penalty, used.repetition_penalty_range) == (
        300,
        1.2,
        0,
    )
    unlabelled = httpx.post(f"{url}/api/generate", content='{"prompt": "Raw", "raw": true}')
    assert (unlabelled.text.splitlines()[-1].count('"done": true'), launcher.last_prompt) == (
        1,
        "Raw",
    )


def test_ollama_lists_shows_loads_and_unloads(url):
    client = ollama.Client(url)
    assert [model.model for model in client.list().models] == ["alpha", "beta"]
    assert client.show("alpha").modelinfo["unknown.context_length"] == 2048
    assert client.generate("beta").done_reason == "load"
    client.generate("an-embedding-model", keep_alive=0)
    assert [model.model for model in client.ps().models] == ["beta"]
    assert client.chat("beta", keep_alive=0).done_reason == "unload"
    assert (client.ps().models, httpx.get(f"{url}/api/version").is_success) == ([], True)
    with pytest.raises(ollama.ResponseError, match="503"):
        client.chat("unknown", HI)


def test_ollamas_context_carries_a_conversation_on(url, launcher):
    client = ollama.Client(url)
    first = client.generate("any", "Hé", system="Be kind.")
    *_, second = client.generate("any", "More", context=first.context, stream=True)
    earlier = "[system]Be kind.\n[user]Hé\n[assistant]Hello there, friend.\n"
    assert launcher.last_prompt == f"{earlier}[user]More\n[assistant] "

    # The oldest turns make room, and a new system prompt replaces the old one.
    client.generate("any", "x" * 1970, system="Be brief.", context=second.context)
    assert "Hé" not in launcher.last_prompt
    assert launcher.last_prompt.startswith("[system]Be brief.\n[user]x")

    client.generate("any", "More", context=[72, 105])
    assert launcher.last_prompt.startswith("[user]Hi\n[user]More")
    assert client.generate("any", "Raw", raw=True).context is None
