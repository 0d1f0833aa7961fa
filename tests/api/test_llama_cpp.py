"""llama.cpp's routes and request fields, on a scripted backend."""

import json

import httpx
import pytest

from ..support.scripted import PAUSE
from .conftest import HI


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url) as client:
        yield client


def events(response):
    lines = [line for line in response.text.splitlines() if line.startswith("data: {")]
    return [json.loads(line.removeprefix("data: ")) for line in lines]


def test_its_sampling_fields_reach_the_backend(client, launcher):
    fields = {"n_predict": 7, "repeat_penalty": 1.2, "repeat_last_n": 64, "mirostat": 2}
    fields |= {"temperature": 0.5, "dynatemp_range": 0.25, "top_n_sigma": -1, "top_k": 5}
    fields |= {"logit_bias": [[3, 1.5], [4, False]], "min_p": 0.1}
    fields |= {"samplers": ["top_k", "penalties", "infill", "temperature"]}
    for path in ("/v1/chat/completions", "/v1/completions", "/completion"):
        client.post(path, json={"messages": HI, "prompt": "Hi", **fields}).raise_for_status()
        used = launcher.requests[-1].sampling.changes()
        assert used.pop("sampler_priority").startswith("top_k\nrepetition_penalty\n")
        del used["seed"]
        assert used == {
            "max_new_tokens": 7,
            "repetition_penalty": 1.2,
            "repetition_penalty_range": 64,
            "mirostat_mode": 2,
            "temperature": 0.5,
            "dynamic_temperature": True,
            "dynatemp_low": 0.25,
            "dynatemp_high": 0.75,
            "top_k": 5,
            "logit_bias": "3: 1.5",
            "custom_token_bans": "4",
        }


def test_its_output_formats_constrain_the_reply(client, launcher):
    def chat(**fields):
        return client.post("/v1/chat/completions", json={"messages": HI, **fields})

    chat(grammar='root ::= "aaa"')
    assert launcher.requests[-1].grammar.source == 'root ::= "aaa"'
    chat(json_schema={"const": "42"})
    assert json.loads(launcher.requests[-1].grammar.source)["const"] == "42"
    chat(grammar="", json_schema={})
    assert launcher.requests[-1].grammar is None
    assert chat(grammar="root ::=(").json()["error"]["param"] == "grammar"
    both = chat(grammar='root ::= "a"', response_format={"type": "json_object"})
    assert "not both" in both.text


def test_a_completion_whole_and_streamed(client):
    body = {"prompt": "Hi", "stop": [" friend"], "n_probs": 1}
    whole = client.post("/completion", json=body).json()
    assert whole["content"] == "Hello there,"
    assert (whole["stop_type"], whole["stopping_word"]) == ("word", " friend")
    assert whole["tokens_evaluated"] == 2
    assert whole["completion_probabilities"][0]["top_logprobs"][0]["token"] == "other"

    chunks = events(client.post("/completion", json={**body, "stream": True}))
    assert "".join(chunk["content"] for chunk in chunks) == "Hello there,"
    assert [chunk["stop"] for chunk in chunks] == [False, False, False, True]

    several = client.post("/completion", json={"prompt": ["A", [66]], "n_predict": 1}).json()
    assert [(each["prompt"], each["stop_type"]) for each in several] == [
        ("A", "limit"),
        ("B", "limit"),
    ]


def test_the_limits_that_editors_set(client, launcher):
    def complete(**fields):
        return client.post("/completion", json={"prompt": "Hi", **fields}).json()

    launcher.script = ["a", "\n", "  ", "b\n", " c", PAUSE, "never"]
    assert complete(n_indent=2)["content"] == "a\n  b\n "
    assert complete(t_max_predict_ms=1e-6)["content"] == "a\n"
    warm_up = complete(n_predict=0, response_fields=["content", "timings/prompt_n", "nothing"])
    assert warm_up == {"content": "", "timings/prompt_n": 2}


def test_tokens_and_templates(client):
    assert client.post("/tokenize", json={"content": "Hi"}).json() == {"tokens": [72, 105]}
    pieces = client.post("/tokenize", json={"content": "H", "with_pieces": True}).json()
    assert pieces == {"tokens": [{"id": 72, "piece": "H"}]}
    assert client.post("/detokenize", json={"tokens": [72, 105]}).json() == {"content": "Hi"}
    assert client.post("/detokenize", json={"tokens": [-1]}).status_code == 400
    prompt = client.post("/apply-template", json={"messages": HI}).json()["prompt"]
    assert prompt == "[user]Hi\n[assistant] "


def test_health_and_props_follow_the_model(client, app):
    assert client.get("/health").json() == {"status": "ok"}
    props = client.get("/props").json()
    assert props["default_generation_settings"]["n_ctx"] == 2048
    assert props["model_path"] == "alpha"
    app.models.unload()
    assert client.get("/v1/health").status_code == 503
    assert client.get("/props").status_code == 503


def test_paths_without_v1(client):
    text = "Hello there, friend."
    chat = client.post("/chat/completions", json={"messages": HI}).json()
    assert chat["choices"][0]["message"]["content"] == text
    assert client.get("/models").json()["data"][0]["id"] == "alpha"
    assert client.post("/responses", json={"input": "Hi"}).json()["status"] == "completed"
    chunks = events(client.post("/completions", json={"prompt": "Hi", "stream": True}))
    assert "".join(chunk["content"] for chunk in chunks) == text
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == text
