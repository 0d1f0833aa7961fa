"""Revising the files of a collection, and renaming it."""

import pytest

from modules.chat.collections import rename_collection
from modules.documents.ingestion import Ingestor
from modules.errors import AlreadyExists, BadInput, NotFound
from modules.owners import LOCAL_OWNER as ME
from modules.store.records import ChatSettings

from ..support.chatting import Chatter, attach

USES_WORK = ChatSettings(collections=("Work",))


def stored(app):
    store = app.index.store
    return [(each.collection, each.name, *store.pages(each)) for each in store.in_collections(ME)]


def test_a_revised_file_waits_for_a_choice(app):
    attach(app, "Rules.txt", b"Old", "Work")
    same, second, third = (attach(app, "Rules.txt", t, "Work") for t in (b"Old", b"New", b"Last"))
    assert str(app.ingestor.job(ME, same).error) == "Rules.txt is in Work already."
    assert stored(app) == [("Work", "Rules.txt", "Old")]

    for _ in range(2):
        app.ingestor.accept_revision(ME, second, replaces=True)
    assert stored(app) == [("Work", "Rules.txt", "New")]
    app.ingestor.accept_revision(ME, third, replaces=False)
    assert stored(app) == [("Work", "Rules (2).txt", "Last"), ("Work", "Rules.txt", "New")]


def test_a_renamed_collection_keeps_its_chats_and_its_uploads(app, launcher):
    attach(app, "Rules.txt", b"Tea is at four.", "Work")
    chats = [Chatter(app, settings=USES_WORK, temporary=t).send("Hi") for t in (False, True)]
    assert all(chat.finished for chat in chats)
    upload = app.ingestor.start(ME, "Late.txt", b"Late", "Work")
    assert rename_collection(app.ingestor, app.store, ME, "Work", " Office ") == "Office"
    upload.wait()
    assert [row[:2] for row in stored(app)] == [("Office", "Late.txt"), ("Office", "Rules.txt")]
    assert [chat.chat.settings.collections for chat in chats] == [("Office",), ("Office",)]

    attach(app, "Other.txt", b"Other", "Home")
    for owner, new_name, error in [
        (ME, "Home", AlreadyExists),
        (ME, " ", BadInput),
        ("another", "Mine", NotFound),
    ]:
        with pytest.raises(error):
            rename_collection(app.ingestor, app.store, owner, "Office", new_name)


def test_a_guessed_encoding_is_still_shown_after_a_restart(app):
    attach(app, "a.txt", "Ключ лежит под якорем.".encode("cp1251"), "Work")
    [job] = Ingestor(app.index).in_collections(ME)
    assert "read as Windows-1251" in job.note
