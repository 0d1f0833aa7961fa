"""`python server.py` as a process, with a real model and the real OpenAI client."""

import json
import shlex
import shutil
import signal
import sys

import httpx
import openai
import psutil
import pytest
import transformers

from benchmarks.documents import pdf
from benchmarks.servers import workers_of

from .conftest import SMOLLM, hub_model
from .support import tiny_models
from .support.scripted import eventually
from .support.servers import HARBOUR, WITHOUT_GRADIO, Command

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    hub_model(SMOLLM)
    flags = ["--api", "--model", SMOLLM, "--user-data-dir", tmp_path_factory.mktemp("data")]
    with Command(*flags) as command:
        yield command


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=server.api_url, api_key="unused", max_retries=0) as client:
        yield client


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_chat_has_exact_usage_and_its_follow_up_is_cached(client):
    tokenizer = transformers.AutoTokenizer.from_pretrained(hub_model(SMOLLM))
    first = client.chat.completions.create(model="", messages=QUESTION, temperature=0)
    answer = first.choices[0].message.content
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    assert ("Paris" in answer, first.choices[0].finish_reason) == (True, "stop")
    assert first.usage.prompt_tokens == len(prompt)
    assert first.usage.completion_tokens == len(tokenizer.encode(answer)) + 1

    messages = [*QUESTION, {"role": "assistant", "content": answer}, *QUESTION]
    second = client.chat.completions.create(model="", messages=messages, max_tokens=1)
    assert second.usage.prompt_tokens_details.cached_tokens == first.usage.total_tokens - 1


def test_one_seed_gives_one_text_streamed_or_not(client):
    request = {"model": "", "max_tokens": 24, "seed": 11, "extra_body": {"ignore_eos": True}}
    streamed = {"stream": True, "stream_options": {"include_usage": True}}

    whole = client.chat.completions.create(messages=QUESTION, **request)
    *chunks, last = client.chat.completions.create(messages=QUESTION, **request, **streamed)
    assert (
        "".join(c.choices[0].delta.content or "" for c in chunks)
        == whole.choices[0].message.content
    )
    assert (chunks[-1].choices[0].finish_reason, last.choices) == ("length", [])
    assert last.usage.completion_tokens == whole.usage.completion_tokens == 24

    whole = client.completions.create(prompt="Once upon", **request)
    chunks = client.completions.create(prompt="Once upon", **request, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.choices[0].text


def test_a_stop_string_ends_a_completion(client):
    reply = client.completions.create(model="", prompt="1, 2, 3, 4,", temperature=0, stop=", 8")
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (" 5, 6, 7", "stop")


def test_the_web_process_never_loads_torch(server, client):
    client.chat.completions.create(model="", messages=QUESTION, max_tokens=1)
    assert httpx.get(server.page_url).is_success
    web = psutil.Process(server.process.pid)
    if not hasattr(web, "memory_maps"):
        pytest.skip("this system does not list a process's libraries")

    def has_torch(process):
        return any("torch_cpu" in mapping.path for mapping in process.memory_maps())

    assert [process for process in (web, *web.children()) if has_torch(process)] == workers_of(web)


@pytest.mark.long
def test_a_worker_that_dies_costs_one_reply(server, client):
    endless = {"max_tokens": 2000, "stream": True, "extra_body": {"ignore_eos": True}}
    stream = client.chat.completions.create(model="", messages=QUESTION, **endless)
    next(stream)
    workers_of(psutil.Process(server.process.pid))[0].kill()
    with pytest.raises(openai.APIError, match="starts again with your next message"):
        list(stream)
    reply = client.chat.completions.create(model="", messages=QUESTION, temperature=0)
    assert "Paris" in reply.choices[0].message.content


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("ending", "status"), [("SIGKILL", -9), ("SIGINT", 0)])
def test_switches_and_exits_leave_no_worker_behind(tiny_llama, tmp_path, ending, status):
    flags = [
        "--nowebui",
        "--model",
        hub_model("distilbert/distilgpt2"),
        "--user-data-dir",
        tmp_path,
    ]
    with Command(*flags, "--model-dir", tiny_llama.parent) as server:
        url, web = server.api_url, psutil.Process(server.process.pid)
        [first] = workers_of(web)
        httpx.post(f"{url}/internal/model/load", json={"model_name": "tiny-llama"}, timeout=120)
        eventually(lambda: first not in web.children())
        [second] = workers_of(web)

        server.process.send_signal(getattr(signal, ending))
        assert server.process.wait(10) == status
        eventually(lambda: is_gone(second), seconds=10)
        assert "Traceback" not in server.output


@pytest.mark.long
@pytest.mark.usefixtures("embedding_model")
def test_under_an_old_locale_files_are_utf8_and_a_kill_leaves_no_kind_of_child(
    tiny_llama, tmp_path
):
    model = shutil.copytree(tiny_llama, tmp_path / "model")
    (model / "chat_template.jinja").write_text(f"遐é{tiny_models.CHATML}", encoding="utf-8")
    config = json.loads((model / "config.json").read_bytes()) | {"note": "遐é"}
    (model / "config.json").write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
    (tmp_path / "CMD_FLAGS.txt").write_text("# 遐é\n--api", encoding="utf-8-sig")
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    flags = ["--model", model, "--user-data-dir", tmp_path]
    with (
        Command(*flags, program=WITHOUT_GRADIO, env=locale) as server,
        httpx.Client(timeout=240) as client,
    ):
        api, page = server.api_url, f"{server.page_url}/page"
        prompt = client.post(
            f"{page}/composer/prompt", json={"place": {}, "settings": {}, "text": "ü"}
        )
        assert prompt.json()["text"].startswith("遐é<s>user\nü")

        client.post(f"{api}/embeddings", json={"input": "Hi"})
        client.post(f"{page}/mcp", json={"name": "Harbour", "target": shlex.join(HARBOUR)})
        client.post(f"{page}/documents?name=a.pdf", content=pdf(["The tide came in. " * 99] * 999))
        web = psutil.Process(server.process.pid)
        eventually(lambda: len(workers_of(web)) >= 3)
        children = web.children()
        web.kill()
        eventually(lambda: all(map(is_gone, children)))
