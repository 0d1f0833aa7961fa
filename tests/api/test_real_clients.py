"""The official clients, the real command and a real model."""

import base64
import json
import math
import re
import subprocess
import sys

import anthropic
import httpx
import numpy as np
import ollama
import openai
import pytest
import torch
import transformers
from fastapi.testclient import TestClient

from modules.api.server import build_api
from modules.store.records import ChatSettings

from ..conftest import SAMPLES, SMOLLM, hub_model, long
from ..support.chatting import Chatter
from ..support.servers import ROOT, Command
from .conftest import CITY, WEATHER
from .test_textgen import exchange, socket

QUESTION = [{"role": "user", "content": "Tell me about Oslo."}]
LORE = "The lamp is lit at dusk and the log is kept by hand. " * 46


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    for name, text in {
        "characters/Mira.yaml": f"name: Mira\ncontext: {LORE}",
        "presets/Mira.yaml": "temperature: 0.7\ntop_k: 20",
    }.items():
        (data / name).parent.mkdir()
        (data / name).write_text(text, encoding="utf-8")
    with Command("--nowebui", "--model", hub_model(SMOLLM), "--user-data-dir", data) as server:
        yield server


@pytest.fixture(scope="module")
def url(server):
    return server.api_url.removesuffix("/v1")


@pytest.fixture
def gpt(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="unused")


@pytest.fixture
def claude(url):
    return anthropic.Anthropic(base_url=url, api_key="unused").messages


def test_one_seed_gives_one_text_in_every_dialect_streamed_or_not(server, url, gpt, claude):
    sampling, llama = {"seed": 11, "temperature": 0.9, "repetition_penalty": 1}, ollama.Client(url)
    shared = {"model": "any", "extra_body": {**sampling, "max_new_tokens": 24}}
    options = {**sampling, "num_predict": 24}
    prompt = httpx.post(f"{url}/v1/internal/chat-prompt", json={"messages": QUESTION}).json()[
        "prompt"
    ]
    old = {**sampling, "max_new_tokens": 24, "prompt": prompt}
    old_chat = {**old, "mode": "instruct", "user_input": QUESTION[0]["content"]}
    streams = re.search(r"streams are at ws(\S+)/api", server.output)[1]

    chunks = gpt.chat.completions.create(messages=QUESTION, stream=True, **shared)
    events = gpt.responses.create(input=QUESTION, stream=True, **shared)
    with (
        claude.stream(messages=QUESTION, max_tokens=24, **shared) as message,
        socket(f"http{streams}") as connection,
    ):
        texts = [
            gpt.chat.completions.create(messages=QUESTION, **shared).choices[0].message.content,
            "".join(chunk.choices[0].delta.content or "" for chunk in chunks),
            gpt.completions.create(prompt=prompt, **shared).choices[0].text,
            gpt.responses.create(input=QUESTION, **shared).output_text,
            "".join(e.delta for e in events if e.type == "response.output_text.delta"),
            claude.create(messages=QUESTION, max_tokens=24, **shared).content[0].text,
            "".join(message.text_stream),
            llama.chat("any", QUESTION, options=options).message.content,
            "".join(
                p.message.content for p in llama.chat("any", QUESTION, options=options, stream=True)
            ),
            llama.generate("any", QUESTION[0]["content"], options=options).response,
            httpx.post(f"{url}/api/v1/generate", json=old, timeout=60).json()["results"][0]["text"],
            "".join(event["text"] for event in exchange(connection, old)),
        ]
    [result] = httpx.post(f"{url}/api/v1/chat", json=old_chat, timeout=60).json()["results"]
    assert len(texts[0]) > 40
    assert {*texts, result["history"]["internal"][0][1]} == {texts[0]}


def test_a_tool_round_trip_in_each_client(url, gpt, claude):
    question = [{"role": "user", "content": "What is the weather in Oslo?"}]
    result, greedy = "Oslo has heavy snow.", {"model": "any", "extra_body": {"temperature": 0}}

    asked = {"tools": [WEATHER], "max_tokens": 60, **greedy}
    with gpt.chat.completions.stream(messages=question, tool_choice="required", **asked) as stream:
        reply = stream.get_final_completion().choices[0].message
    [call] = reply.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == (
        "weather",
        {"city": "Oslo"},
    )
    told = [*question, reply, {"role": "tool", "tool_call_id": call.id, "content": result}]
    last = gpt.chat.completions.create(messages=told, tool_choice="none", **asked)
    assert "snow" in last.choices[0].message.content

    asked["tools"] = [{"name": "weather", "input_schema": CITY}]
    forced = {"type": "tool", "name": "weather"}
    [use] = claude.create(messages=question, tool_choice=forced, **asked).content
    answer = [{"type": "tool_result", "tool_use_id": use.id, "content": result}]
    told = [*question, {"role": "assistant", "content": [use]}, {"role": "user", "content": answer}]
    assert (
        "snow"
        in claude.create(messages=told, tool_choice={"type": "none"}, **asked).content[0].text
    )

    # Ollama's API cannot require a call, so a format gives one.
    llama, options = ollama.Client(url), {"temperature": 0, "num_predict": 60}
    shape = {
        "properties": {
            "name": {"const": "weather"},
            "arguments": {**CITY, "additionalProperties": False},
        }
    }
    shape |= {"type": "object", "required": ["name", "arguments"], "additionalProperties": False}
    reply = llama.chat("any", question, tools=[WEATHER], format=shape, options=options).message
    assert reply.tool_calls[0].function.arguments == {"city": "Oslo"}
    told = [*question, reply, {"role": "tool", "tool_name": "weather", "content": result}]
    assert "snow" in llama.chat("any", told, options=options).message.content


def test_an_agents_second_turn_is_mostly_cached(claude):
    def ask(checksum, messages, **options):
        header = f"x-anthropic-billing-header: cc_version=2.1; cch={checksum};"
        system = [{"type": "text", "text": text} for text in (header, LORE[:1200])]
        tools = [{"name": "weather", "input_schema": CITY}]
        return claude.create(model="any", system=system, messages=messages, tools=tools, **options)

    first = ask("aaaaa", QUESTION, max_tokens=60, tool_choice={"type": "any"})
    result = {"type": "tool_result", "tool_use_id": first.content[0].id, "content": "Snow."}
    told = [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    usage = ask("bbbbb", [*QUESTION, *told], max_tokens=1).usage
    assert usage.cache_read_input_tokens >= first.usage.input_tokens
    assert usage.cache_read_input_tokens > 4 * usage.input_tokens


def test_logprobs_are_transformers_own(url, gpt):
    folder = hub_model(SMOLLM)
    ids = transformers.AutoTokenizer.from_pretrained(folder).encode(LORE[:400])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = model(torch.tensor([ids])).logits[0].detach().log_softmax(-1)
    asked = {"model": "any", "prompt": ids, "echo": True, "logprobs": 2, "temperature": 0}
    [choice] = gpt.completions.create(max_tokens=0, **asked).choices
    first, *rest = choice.logprobs.token_logprobs
    assert (first, choice.text, "".join(choice.logprobs.tokens)) == (None, LORE[:400], LORE[:400])
    np.testing.assert_allclose(rest, expected[range(len(ids) - 1), ids[1:]], atol=2e-3)
    chunks = list(gpt.completions.create(max_tokens=1, stream=True, **asked))
    streamed = [value for chunk in chunks for value in chunk.choices[0].logprobs.token_logprobs]
    assert (len(streamed), streamed[-1]) == (
        len(ids) + 1,
        pytest.approx(expected[-1].max().item(), abs=2e-3),
    )

    for samplers, likeliest in [(False, math.exp(expected[-1].max())), (True, 1)]:
        body = {"prompt": LORE[:400], "top_k": 1, "use_samplers": samplers, "top_logits": 30}
        probs = httpx.post(f"{url}/v1/internal/logits", json=body, timeout=60).json()
        assert (len(probs), max(probs.values())) == (30, pytest.approx(likeliest, abs=2e-3))
    reply = gpt.chat.completions.create(
        model="any", messages=QUESTION, max_tokens=5, logprobs=True, top_logprobs=20
    ).choices[0]
    assert (
        b"".join(bytes(token.bytes) for token in reply.logprobs.content).decode()
        == reply.message.content
    )
    assert {len(token.top_logprobs) for token in reply.logprobs.content} == {20}
    with pytest.raises(openai.BadRequestError, match="token ids are from 0 to 49151"):
        gpt.completions.create(model="any", prompt=[49152])


@pytest.mark.long
@pytest.mark.usefixtures("embedding_model")
def test_embeddings_know_meaning_and_read_a_long_text_whole(url, gpt):
    texts = ["A cat sleeps.", "The kitten is napping.", "Interest rates rose."]
    packed = httpx.post(
        f"{url}/v1/embeddings", json={"input": texts, "encoding_format": "base64"}, timeout=300
    )
    vectors = np.array(
        [np.frombuffer(base64.b64decode(e["embedding"]), "<f4") for e in packed.json()["data"]]
    )
    floats = gpt.embeddings.create(model="any", input=texts[1], encoding_format="float")
    np.testing.assert_allclose(floats.data[0].embedding, vectors[1], atol=1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > 0.2 > vectors[0] @ vectors[2]
    long, longer = ollama.Client(url).embed("any", [LORE, LORE + texts[2] * 80]).embeddings
    assert vectors[2] @ longer > vectors[2] @ long + 0.1


@pytest.mark.long
@pytest.mark.parametrize("is_sample", [False, True])
def test_the_legacy_chat_call_gets_a_reply_from_its_whole_prompt(url, is_sample):
    body = {"user_input": "Who are you?", "character": "Mira", "preset": "Mira"}
    body |= {"max_new_tokens": 4096, "truncation_length": 2048}
    if is_sample and not SAMPLES.exists():
        pytest.skip("../shared/samples is absent")
    if is_sample:
        body = json.loads((SAMPLES / "legacy-chat-request.json").read_bytes())

    def tokens_read():
        return float(
            re.findall(
                r"(?m)^inglenook_prompt_tokens_total (.*)", httpx.get(f"{url}/metrics").text
            )[0]
        )

    before = tokens_read()
    [result] = httpx.post(f"{url}/api/v1/chat", json={**body, "seed": 1}, timeout=300).json()[
        "results"
    ]
    [(asked, reply)] = result["history"]["internal"]
    assert (asked, len(reply) > 5, tokens_read() - before > 640) == (body["user_input"], True, True)


def test_another_inglenook_serves_as_a_remote_with_tools(url, make_app):
    app = make_app(remote_urls=(url,))
    app.load_first_model().result()
    body = {"messages": QUESTION, "tools": [WEATHER], "tool_choice": "required"}
    front = TestClient(build_api(app), base_url="http://localhost")
    [choice] = front.post("/v1/chat/completions", json=body).json()["choices"]
    assert choice["message"]["tool_calls"][0]["function"]["name"] == "weather"
    settings = ChatSettings(sampling={"max_new_tokens": 4, "tfs": 0.9})
    reply = Chatter(app, settings=settings).send("Hi", start="Well,").finished[-1]
    assert (reply.text.count("Well,"), reply.details.completion_tokens > 0) == (1, True)


EXAMPLES = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.S)
# Under its installed name, the package compiles its kernels anew.
EXAMPLES = [long(*each) if "import inglenook" in each[1] else each for each in EXAMPLES]


@pytest.mark.long
@pytest.mark.parametrize(("language", "code"), EXAMPLES, ids=range(len(EXAMPLES)))
@pytest.mark.usefixtures("embedding_model")
def test_the_examples_in_the_manual_run(url, tmp_path, language, code):
    (tmp_path / "inglenook").symlink_to(ROOT / "modules")
    code = code.replace("http://127.0.0.1:5000", url).replace("curl ", "curl -sS --fail-with-body ")
    command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, bool(result.stdout.strip())) == (0, True), result.stderr
