"""--llama-server, with a real build."""

import os
import shutil

import httpx
import psutil
import pytest

from modules.errors import BrokenModel, RemoteFailed
from modules.library.models.remotes import RemoteServer
from modules.store.records import ChatSettings
from modules.types import LoadOptions

from ..support.chatting import Chatter
from ..support.gguf_making import small_gguf
from ..support.scripted import eventually
from ..support.servers import Command

PROGRAM = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="no llama-server on PATH or in LLAMA_SERVER")


def servers_under(process):
    return [each for each in process.children(recursive=True) if "llama-server" in each.name()]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.long
def test_it_answers_behind_a_key_and_comes_back_after_a_crash(make_app, smollm_gguf, tmp_path):
    app = make_app(model=str(smollm_gguf), load=LoadOptions(llama_server=PROGRAM))
    app.load_first_model().result()

    def answer(**settings):
        settings = ChatSettings(sampling={"temperature": 0, "max_new_tokens": 12}, **settings)
        return Chatter(app, settings=settings).send("What is the capital of France?").finished[-1]

    assert "Paris" in answer().text
    assert answer(output_kind="json_schema", output_source='{"enum": [17]}').text.strip() == "17"
    assert answer(output_kind="gbnf", output_source='root ::= "Lyon"').text == "Lyon"
    assert "regular expression" in answer(output_kind="regex", output_source="a").details.ending

    [server] = servers_under(psutil.Process())
    [address] = (each.laddr for each in server.net_connections() if each.status == "LISTEN")
    response = httpx.post(f"http://{address.ip}:{address.port}/completion", json={"prompt": "a"})
    assert (address.ip, response.status_code) == ("127.0.0.1", 401)
    with pytest.raises(RemoteFailed, match="refused the key"):
        app.model_service.servers.add(RemoteServer.from_url(f"{address.ip}:{address.port}"))
    server.kill()
    eventually(lambda: not app.models.status().alive)
    assert "Paris" in answer().text

    odd = app.library.resolve_reference(str(small_gguf(tmp_path / "odd.gguf", "hearth")))
    with pytest.raises(BrokenModel, match="unknown model architecture"):
        app.models.switch(odd).result()
    [server] = servers_under(psutil.Process())
    app.models.unload()
    assert is_gone(server)


@pytest.mark.long
def test_a_suspended_one_is_replaced(make_app, smollm_gguf, monkeypatch):
    monkeypatch.setattr("modules.backends.watchdog.POLL_SECONDS", 0.2)
    monkeypatch.setattr("modules.backends.watchdog.FROZEN_SECONDS", 2)
    app = make_app(model=str(smollm_gguf), load=LoadOptions(llama_server=PROGRAM))
    app.load_first_model().result()
    [server] = servers_under(psutil.Process())
    server.suspend()
    settings = ChatSettings(sampling={"temperature": 0, "max_new_tokens": 2})
    assert Chatter(app, settings=settings).send("Hi").finished[-1].state == "done"
    assert is_gone(server)


def test_it_ends_when_inglenook_is_killed(smollm_gguf, tmp_path):
    flags = ["--nowebui", "--model", smollm_gguf, "--llama-server", PROGRAM]
    with Command(*flags, "--user-data-dir", tmp_path) as command:
        assert command.api_url
        [server] = servers_under(psutil.Process(command.process.pid))
        command.process.kill()
        eventually(lambda: is_gone(server))
