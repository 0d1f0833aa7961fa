"""The contract that every backend keeps, and what only a worker process has to."""

import asyncio
import threading

import psutil
import pytest

from benchmarks.servers import workers_of
from modules.backends.llama_cpp.launcher import LlamaCppLauncher
from modules.backends.native.launcher import NativeLauncher
from modules.backends.remote.backend import connect
from modules.backends.remote.server import with_models
from modules.callbacks import Done, Token, TokenStream
from modules.errors import Cancelled, GenerationFailed
from modules.generation.reply_guard import ReplyGuard
from modules.library.models.remotes import RemoteServer, RemoteServers, RemoteSource
from modules.params import Sampling
from modules.store.database import Database
from modules.store.failed_configs import FailedConfigStore
from modules.types import BackendRequest, LoadOptions, PromptInput

from ..conftest import long
from ..support.scripted import ScriptedBackend, ScriptedLauncher


@pytest.fixture(scope="module")
def launch(tiny_llama, smollm_gguf, llama_cpp_url, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    native = NativeLauncher(
        LoadOptions(device="cpu"), FailedConfigStore(Database(data / "db")), data
    )

    def launch(kind="torch", on_progress=lambda _: None, cancelled=None):
        if kind == "torch":
            return native(tiny_llama, on_progress, cancelled or threading.Event())
        if kind == "gguf":
            return native(smollm_gguf, on_progress, cancelled or threading.Event())
        if kind == "llama.cpp":
            launch_file = LlamaCppLauncher(LoadOptions(device="cpu"), data)
            return launch_file(smollm_gguf, on_progress, cancelled or threading.Event())
        if kind == "remote":
            server = with_models(RemoteServer.from_url(llama_cpp_url))
            source = RemoteSource(server=server, model=server.models[0])
            return connect(source, RemoteServers(data / "remotes.json"), LoadOptions(), on_progress)
        launcher = ScriptedLauncher()
        launcher.script, launcher.delay = ["word "] * 1000, 0.002
        return ScriptedBackend(launcher)

    return launch


@pytest.fixture(scope="module", params=["torch", long("gguf"), "llama.cpp", "remote", "scripted"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def backend(launch, kind):
    backend = launch(kind)
    yield backend
    backend.close()


def start(backend, length, text="Once"):
    task = BackendRequest(
        backend.encode(text, True),
        Sampling(max_new_tokens=length, seed=5),
        True,
        prompt_input=PromptInput(text),
    )
    stream = TokenStream()
    stream.cancel = backend.generate(task, stream.put)
    return stream


def tokens(events):
    return [event for event in events if isinstance(event, Token)]


def test_a_reply_is_its_tokens_and_then_exact_usage(backend):
    *events, done = start(backend, 7)
    assert len(tokens(events)) == done.usage.completion_tokens == 7
    expected = 1 if not backend.info.has_token_ids else len(backend.encode("Once", True))
    assert (done.reason, done.usage.prompt_tokens) == ("length", expected)


def test_an_end_token_has_no_text_even_if_it_is_watched_for(backend, kind):
    if kind not in ("gguf", "llama.cpp"):
        pytest.skip("it needs SmolLM2's own tokens")
    watched = ("<|im_start|>", "<|im_end|>")
    for token, text in zip(watched, ("<|im_start|>", ""), strict=True):
        [token_id] = backend.encode(token, False)
        sampling = Sampling(max_new_tokens=2, seed=5, logit_bias=f"{token_id}: 100")
        stream = TokenStream()
        prompt = backend.encode("Once", True)
        backend.generate(BackendRequest(prompt, sampling, keep_special=watched), stream.put)
        assert "".join(token.text for token in tokens(stream)) == text * 2


def test_sync_and_async_readers_get_the_same_reply(backend):
    async def read():
        return [event async for event in start(backend, 20)]

    assert tokens(asyncio.run(read())) == tokens(start(backend, 20))


def test_a_cancel_is_acknowledged_and_touches_no_other_reply(backend):
    alone = tokens(start(backend, 60, "Other"))
    stopped, other = start(backend, 1000), start(backend, 60, "Other")
    events = [stopped.get()]
    stopped.cancel()
    events += stopped
    stopped.cancel()
    assert events[-1].reason == "cancelled"
    assert len(tokens(events)) == events[-1].usage.completion_tokens < 1000
    assert tokens(other) == alone


def test_a_callback_that_raises_ends_its_reply_and_touches_no_other(backend):
    stream = TokenStream()

    def callback(event):
        if isinstance(event, Token):
            raise KeyError("odd")
        stream.put(event)

    request = BackendRequest(
        backend.encode("Once", True),
        Sampling(max_new_tokens=1000, seed=5),
        prompt_input=PromptInput("Once"),
    )
    ReplyGuard(callback, stream.put).start(backend, request)
    with pytest.raises(GenerationFailed, match="could not be read: 'odd'"):
        list(stream)
    assert len(tokens(start(backend, 3))) == 3


def test_more_replies_than_run_at_once_all_finish(backend):
    streams = [start(backend, 5, f"Reply {number}") for number in range(9)]
    assert all(isinstance(list(stream)[-1], Done) for stream in streams)


@pytest.mark.long
def test_closing_ends_running_replies_with_a_reason(launch, kind):
    backend = launch(kind)
    stream = start(backend, 1000)
    backend.close()
    assert not backend.alive
    with pytest.raises(GenerationFailed, match="unloaded"):
        list(stream)
    with pytest.raises(GenerationFailed, match="unloaded"):
        backend.encode("late", True)


@pytest.mark.parametrize("worker", ["torch", "llama.cpp"])
def test_loading_can_be_cancelled_and_leaves_no_process(launch, worker):
    before, cancelled = workers_of(psutil.Process()), threading.Event()
    with pytest.raises(Cancelled):
        launch(worker, on_progress=lambda _: cancelled.set(), cancelled=cancelled)
    assert workers_of(psutil.Process()) == before
