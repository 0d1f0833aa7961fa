"""GGUF files: finding and checking them, and what llama.cpp makes of our requests."""

import contextlib
import json
import re
import sys

import httpx
import jsonschema
import psutil
import pytest

from benchmarks.servers import workers_of
from modules.app import App
from modules.backends.llama_cpp import admission
from modules.backends.llama_cpp.requests import UNSUPPORTED_PARAMS, completion_body
from modules.callbacks import Progress, Token, TokenStream
from modules.chat.token_branching import forced_tokens
from modules.errors import BrokenModel
from modules.param_kinds import Number
from modules.params import PARAMS, Sampling
from modules.settings import Settings
from modules.store.records import ChatSettings
from modules.types import BackendRequest, LoadOptions

from ..support.chatting import Chatter
from ..support.gguf_making import small_gguf
from ..support.scripted import eventually
from ..support.servers import Command

QUESTION = "What is the capital of France?"


def test_files_are_found_here_and_in_other_programs_folders(make_app, tmp_path, monkeypatch):
    root, home = tmp_path / "models", tmp_path / "home"
    for name in ("a.GGUF", "big/b-00001-of-00002.gguf", "big/b-00002-of-00002.gguf"):
        small_gguf(root / name)
    (root / "big" / "config.json").write_text("{}", encoding="utf-8")
    small_gguf(root / "projector.gguf", "clip")
    small_gguf(root / "embedder.gguf", "bert", **{"bert.pooling_type": 1})
    small_gguf(root / "lora.gguf", **{"general.type": "adapter"})
    small_gguf(home / ".lmstudio/models/maker/C-GGUF/c.gguf")
    blob = small_gguf(home / ".ollama/models/blobs/sha256-12ab")
    layers = [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:12ab"}]
    for tag, text in [("3b", json.dumps({"layers": layers})), ("broken", "{")]:
        manifest = home / ".ollama/models/manifests/registry.ollama.ai/library/d" / tag
        manifest.parent.mkdir(parents=True, exist_ok=True)
        manifest.write_text(text, encoding="utf-8")
    monkeypatch.delenv("OLLAMA_MODELS", raising=False)
    monkeypatch.setattr("modules.library.models.ollama.SERVICE_FOLDERS", ())
    found = make_app(model_dirs=(root,), home_folder=home).library.installed()
    assert list(found) == ["a.GGUF", "big/b-00001-of-00002.gguf", "d:3b", "maker/C-GGUF/c.gguf"]
    assert found["d:3b"] == blob


def test_every_parameter_reaches_llama_cpp_or_is_declared_unavailable():
    def body(**values):
        sampling = Sampling(
            **{"seed": 0, "dynamic_temperature": "dynatemp" in str(values), **values}
        )
        return completion_body(BackendRequest([1], sampling), 4096, [])

    for name, param in PARAMS.items():
        if isinstance(param, Number):
            low, high = (0, 2) if param.whole else (0.25, 0.5)
            low, high = (low, high) if param.low <= low else (2, 3)
            assert (body(**{name: low}) == body(**{name: high})) == (name in UNSUPPORTED_PARAMS), (
                name
            )


@pytest.fixture(scope="module")
def app(smollm_gguf, tmp_path_factory):
    load = LoadOptions(device="cpu", context_length=1024, cache_type="q8_0", loader="llama.cpp")
    settings = Settings(tmp_path_factory.mktemp("data"), str(smollm_gguf), load=load)
    with contextlib.closing(App(settings)) as app:
        app.load_first_model().result()
        yield app


def chatter(app, output_kind="text", output_source="", **sampling):
    sampling = {"temperature": 0, "max_new_tokens": 24, **sampling}
    settings = ChatSettings(sampling=sampling, output_kind=output_kind, output_source=output_source)
    return Chatter(app, settings=settings)


def with_trace(app, chat):
    return app.store.tree(chat.chat)[chat.finished[-1].id]


def test_a_chat_is_answered_and_its_follow_up_is_cached(app):
    chat = chatter(app).send(QUESTION)
    first = chat.finished[-1]
    assert ("Paris" in first.text, first.details.ending) == (True, None)
    assert (
        chat.send("And of Italy?").finished[-1].details.cached_tokens >= first.details.prompt_tokens
    )
    assert str(app.models.status().info.device_config) == "CPU · Q8_0"


def test_samplers_take_effect_and_one_that_is_lacking_is_recorded_as_neutral(app):
    def reply(**sampling):
        return chatter(app, **sampling).send(QUESTION).finished[-1]

    plain, hot = reply().text, {"temperature": 3, "seed": 1}
    assert reply(**hot).text == reply(**hot).text != plain
    assert reply(**hot, top_k=1).text == reply(**hot, min_p=1).text == plain
    assert "Paris" not in reply(custom_token_bans='" Paris"').text
    assert reply(logit_bias='" tea": 100').text.split()[:3] == ["tea"] * 3
    assert "single tokens" in reply(custom_token_bans='"two words"').details.ending
    assert reply(tfs=0.5).details.sampling["tfs"] == 1
    everything = {
        "dry_multiplier": 1,
        "dry_sequence_breakers": "",
        "adaptive_target": 0.5,
        "xtc_probability": 0.5,
    }
    assert reply(**everything, temperature=1, repetition_penalty_range=0).state == "done"


def test_output_formats_hold(app):
    def text(kind, source):
        return chatter(app, kind, source, temperature=1, seed=1).send(QUESTION).texts[-1]

    schema = {"type": "array", "items": {"enum": ["Rome", "青"]}, "minItems": 2, "maxItems": 2}
    jsonschema.validate(json.loads(text("json_schema", json.dumps(schema))), schema)
    assert re.fullmatch(r"No, \d\d", text("regex", "No, [0-9]{2}"))
    assert text("gbnf", 'root ::= "a\\u2028b"') == "a\u2028b"


def test_a_reply_that_llama_cpp_lets_out_of_its_format_is_an_error(app):
    reply = chatter(app, "gbnf", 'root ::= "It is" rest\nrest ::= rest').send(QUESTION).finished[-1]
    assert reply.state == "error"
    assert "has left the output format" in reply.details.ending


def test_a_token_has_its_alternatives_and_one_can_be_taken(app):
    chat = chatter(app).send(QUESTION)
    tokens = with_trace(app, chat).trace.tokens
    chosen, other, *_ = tokens[3].probs
    assert 1 >= chosen.prob >= other.prob > 0
    chat.do(app.chat_service.branch, -1, chat.settings, 3, other.id)
    assert chat.texts[-1].startswith("".join(token.text for token in tokens[:3]) + other.piece)
    assert chat.shown[-1].details.cached_tokens >= chat.shown[-1].details.prompt_tokens - 2


def test_a_character_of_several_tokens_keeps_them_all(app):
    reply = with_trace(app, chatter(app, "regex", "遐 so").send(QUESTION))
    with app.models.lease() as model:
        spelled = model.backend.encode("遐", add_special_tokens=False)
    assert (reply.text, list(forced_tokens(reply)[: len(spelled)])) == ("遐 so", spelled)


@pytest.mark.long
def test_replies_that_would_overfill_the_shared_context_take_turns(app):
    chats = [
        chatter(app, max_new_tokens=3, logit_bias='" tea": 100').send(f"{number} " + "word " * 550)
        for number in range(2)
    ]
    eventually(lambda: all(chat.shown[-1].state != "streaming" for chat in chats), seconds=120)
    assert [chat.shown[-1].details.ending for chat in chats] == [
        "The reply ends here because Length is 3 tokens."
    ] * 2


@pytest.mark.long
def test_replies_that_outgrow_the_shared_context_together_go_on_in_turns(
    make_app, smollm_gguf, monkeypatch
):
    monkeypatch.setattr(admission, "EXPECTED_REPLY_TOKENS", 8)
    load = LoadOptions(device="cpu", context_length=256, loader="llama.cpp")
    app = make_app(model=str(smollm_gguf), load=load)
    app.load_first_model().result()
    streams = [TokenStream(), TokenStream()]
    with app.models.lease() as model:
        for word, stream in zip(["tea", "rain"], streams, strict=True):
            prompt = model.backend.encode(f" {word}" * 110, add_special_tokens=False)
            sampling = Sampling(max_new_tokens=50, seed=1, logit_bias=f'" {word}": 100')
            model.backend.generate(BackendRequest(prompt, sampling), stream.put)
        replies = [list(stream) for stream in streams]
    for word, (*events, done) in zip(["tea", "rain"], replies, strict=True):
        text = "".join(event.text for event in events if isinstance(event, Token))
        assert text == f" {word}" * 50
        assert done.reason == "length"
        assert (done.usage.prompt_tokens, done.usage.completion_tokens) == (110, 50)
    assert any(Progress("Waiting in the queue") in reply for reply in replies)


def test_its_server_is_on_loopback_and_needs_a_key(app):
    with app.models.lease() as model:
        address = model.backend._client.base_url
    assert address.host == "127.0.0.1"
    assert httpx.post(address.join("/tokenize"), json={"content": "a"}).status_code == 401


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("cut.gguf", lambda data: data[:-40], r"cut\.gguf is cut short"),
        ("head.gguf", lambda data: data[:60], "damaged header"),
        ("noise.gguf", lambda data: data[:24] + b"\xff" * 99, "damaged header"),
        ("page.gguf", lambda _: b"<html>", "not a GGUF file"),
        ("lfs.gguf", lambda _: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("x-00001-of-00002.gguf", lambda data: data, r"x-00002-of-00002\.gguf cannot be read"),
        ("new.gguf", lambda data: data, "unknown model architecture: 'nonesuch'"),
    ],
)
def test_a_broken_file_is_named_and_the_working_model_goes_on(app, name, damage, message):
    file = small_gguf(app.settings.download_dir / name, "nonesuch")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(BrokenModel, match=message):
        app.models.switch(name).result()
    assert chatter(app, max_new_tokens=1).send("Hi").finished[-1].state == "done"


def test_a_crash_costs_one_reply(app):
    chat = chatter(app, max_new_tokens=900, logit_bias='" tea": 100').send("Hi")
    eventually(lambda: chat.shown[-1].text)
    with app.models.lease() as model:
        model.backend.worker.kill()
    reply = chat.finished[-1]
    assert (reply.text.split()[0], "was killed" in reply.details.ending) == ("tea", True)
    assert chatter(app, max_new_tokens=1).send("Hi").finished[-1].state == "done"


@pytest.mark.skipif(sys.platform == "win32", reason="the venv's python is a launcher there")
def test_it_is_gone_when_its_parent_is(smollm_gguf, tmp_path):
    flags = ["--nowebui", "--model", smollm_gguf, "--loader", "llama.cpp"]
    with Command(*flags, "--user-data-dir", tmp_path) as server:
        assert server.api_url
        [worker] = workers_of(psutil.Process(server.process.pid))
        server.process.kill()
        eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
