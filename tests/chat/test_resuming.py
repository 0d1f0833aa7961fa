"""Chats that go on from their saved caches, through a real worker."""

import zipfile
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from modules.api.server import build_api
from modules.callbacks import Done
from modules.library import saved_caches
from modules.owners import LOCAL_OWNER as ME
from modules.store.backup import back_up
from modules.store.records import ChatSettings
from modules.types import LoadOptions

from ..support.chatting import Chatter, stored_chat
from ..support.scripted import PAUSE, eventually

pytestmark = pytest.mark.usefixtures("forked_workers")

SETTINGS = ChatSettings(sampling={"max_new_tokens": 4, "temperature": 0})
STORY = "The tide came in at six. " * 8


@pytest.fixture
def start(make_app, tiny_llama):
    def start(**settings):
        app = make_app(model=str(tiny_llama), load=LoadOptions(device="cpu"), **settings)
        app.load_first_model().result()
        return app

    return start


def cached_tokens(chatter, text="And?"):
    return chatter.send(text).finished[-1].details.cached_tokens


@pytest.mark.long
def test_a_chat_resumes_after_a_restart_an_unload_and_a_kill(start, tiny_llama):
    app = start()
    chatter = Chatter(app, settings=SETTINGS)
    assert cached_tokens(chatter, STORY) == 0
    app.close()

    app = chatter.app = start()
    assert cached_tokens(chatter) > len(STORY)

    app.models.unload()
    app.models.switch(tiny_llama.name).result()
    assert cached_tokens(chatter) > len(STORY)

    app.models.slot.current.backend.worker.kill()
    eventually(lambda: not app.models.status().alive)
    assert cached_tokens(chatter) > len(STORY)


def test_only_saved_chats_have_a_cache_and_only_while_they_exist(start, tmp_path):
    app = start()
    assert Chatter(app, settings=SETTINGS, temporary=True).send(STORY).finished
    body = {"messages": [{"role": "user", "content": STORY}], "max_tokens": 4}
    api = TestClient(build_api(app), "http://localhost")
    assert api.post("/v1/chat/completions", json=body).is_success
    assert not app.saved_caches.root.exists()

    chatter = Chatter(app, settings=SETTINGS).send(STORY)
    assert chatter.finished
    assert app.saved_caches.size() > 0
    back_up(app.settings.user_data, tmp_path / "backup.zip")
    assert zipfile.ZipFile(tmp_path / "backup.zip").namelist() == ["inglenook.db"]
    app.chats.delete(ME, chatter.id)
    assert list(app.saved_caches.root.iterdir()) == []

    notebook = app.notebooks.save(ME, None, None, STORY, SETTINGS)
    app.notebooks.generate(ME, notebook, app.notebooks.open(ME, notebook).step.id, SETTINGS)
    eventually(app.saved_caches.size)


def test_an_opened_chat_and_its_draft_are_read_before_send(start):
    app = start()
    chatter = Chatter(app, stored_chat(app.store, [STORY, "So it did."]), SETTINGS)
    assert isinstance(list(app.read_ahead.start(ME, chatter.place, SETTINGS, ""))[-1], Done)
    size = app.saved_caches.size()
    assert size > 0

    draft = "When does it go out again, and is it far? " * 2
    app.models.slot.current.backend.close()  # as after --idle-timeout
    assert app.read_ahead.start(ME, chatter.place, SETTINGS, "") is None
    done = list(app.read_ahead.start(ME, chatter.place, SETTINGS, draft))[-1]
    assert done.usage.cached_tokens > len(STORY)
    assert app.saved_caches.size() == size

    details = chatter.send(draft).finished[-1].details
    assert details.cached_tokens == details.prompt_tokens - 1


def test_a_switch_of_model_does_not_wait_for_reading_ahead(app, launcher):
    launcher.backends[0].info = replace(launcher.info, can_read_ahead=True)
    launcher.first = [[PAUSE]]
    assert app.read_ahead.start(ME, Chatter(app).place, SETTINGS, "Hi")
    assert app.models.status().replies == 0


@pytest.mark.parametrize(("budget", "kept"), [(10**9, ["kept"]), (0, [])])
def test_a_start_deletes_what_has_no_chat_or_no_room(make_app, monkeypatch, budget, kept):
    monkeypatch.setattr(saved_caches, "MIN_FREE_BYTES", 0)
    app = make_app()
    for chat_id, name in [(stored_chat(app.store, ["Hi"]), "kept"), ("gone", "orphan")]:
        folder = app.saved_caches.folder_of(chat_id) / name
        folder.mkdir(parents=True)
        (folder / "index").write_bytes(b"tokens")
    app.close()
    root = make_app(disk_cache_bytes=budget).saved_caches.root
    assert [folder.name for folder in root.glob("*/*")] == kept
