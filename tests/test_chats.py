import sqlite3

import pytest

from modules.chat.service import INTERRUPTED
from modules.errors import (
    BadInput,
    ContextOverflow,
    GenerationFailed,
    NoModel,
    NotFound,
    StorageFailed,
)
from modules.owners import LOCAL_OWNER as ME
from modules.owners import Owner
from modules.store.chats import ChatStore
from modules.store.database import Database
from modules.store.migrations import MIGRATIONS
from modules.store.records import ChatSettings

from .support.scripted import PAUSE, eventually

SETTINGS = ChatSettings()
HELLO = "Hello there, friend."


def shown(app, chat):
    opened = app.chats.open(ME, chat.id)
    return opened.tree.branch(opened.chat.head_id)


def finished(app, chat):
    eventually(lambda: all(message.state != "streaming" for message in shown(app, chat)))
    return shown(app, chat)


def texts(messages):
    return [message.text for message in messages]


@pytest.fixture
def on_disk(app):
    """The chat as another process would find it."""
    database = Database(app.settings.user_data / "inglenook.db")
    yield ChatStore(database).messages
    database.close()


def test_a_reply_records_how_it_was_made(app, on_disk):
    chat = app.chats.start(ME, "Hi", None, ChatSettings(sampling={"top_k": 3}))
    finished(app, chat)
    reply = on_disk(chat)[-1]
    assert (reply.text, reply.state, reply.parts[0].token_ids) == (HELLO, "done", (1, 2, 3))
    assert (reply.details.model, reply.details.sampling["top_k"]) == ("alpha", 3)
    assert reply.details.sampling["seed"] >= 0


def test_a_character_greets_and_stays_with_the_chat(app, stage):
    maud = app.characters(ME).load("Maud")
    chat = app.chats.start(ME, "Hi", maud, SETTINGS)
    assert texts(finished(app, chat)) == [maud.greeting, "Hi", HELLO]
    assert stage.last_prompt.startswith(f"[system]{maud.context}\n[assistant]{maud.greeting}")


def test_a_reply_is_saved_while_it_stalls_and_settled_after_a_crash(app, stage, on_disk, make_app):
    stage.script = ["So far", PAUSE]
    chat = app.chats.start(ME, "Hi", None, SETTINGS)
    eventually(lambda: on_disk(chat)[-1].text == "So far")
    reply = shown(make_app(stage), chat)[-1]
    assert (reply.text, reply.state, reply.details.ending) == ("So far", "stopped", INTERRUPTED)


def test_stop_ends_one_reply_and_keeps_its_text(app, stage):
    stage.script = ["So far", PAUSE, " so good"]
    first, second = (app.chats.start(ME, "Hi", None, SETTINGS) for _ in range(2))
    eventually(lambda: shown(app, second)[-1].text)
    app.chats.live_reply(ME, second.id, shown(app, second)[-1].id).stop()
    stopped = finished(app, second)[-1]
    stage.resume.set()
    assert (stopped.text, stopped.state) == ("So far", "stopped")
    assert finished(app, first)[-1].text == "So far so good"


def test_stop_works_while_the_model_loads(app, stage):
    stage.may_load.clear()
    app.models.switch("beta")
    chat = app.chats.start(ME, "Hi", None, SETTINGS)
    app.chats.live_reply(ME, chat.id, shown(app, chat)[-1].id).stop()
    assert (finished(app, chat)[-1].state, stage.tasks) == ("stopped", [])


def test_two_tabs_write_to_one_chat_and_both_are_kept(app, stage):
    chat = app.chats.start(ME, "Hi", None, SETTINGS)
    seen_by_both = finished(app, chat)[-1].id
    stage.script = ["An", PAUSE, " answer"]
    app.chats.send(ME, chat.id, seen_by_both, "From A", SETTINGS)
    app.chats.send(ME, chat.id, seen_by_both, "From B", SETTINGS)
    stage.resume.set()
    assert texts(finished(app, chat))[2:] == ["From A", "An answer", "From B", "An answer"]
    assert "[assistant]An answer\n[user]From B" in stage.last_prompt


def test_retry_and_edit_make_branches_and_lose_nothing(app, stage):
    chat = app.chats.start(ME, "Hi", None, SETTINGS)
    question, first = finished(app, chat)
    app.chats.send(ME, chat.id, first.id, "More", SETTINGS)
    finished(app, chat)
    stage.script = ["Again"]
    app.chats.retry(ME, chat.id, first.id, SETTINGS)
    assert texts(finished(app, chat)) == ["Hi", "Again"]
    app.chats.edit(ME, chat.id, question.id, "Hey", SETTINGS)
    assert texts(finished(app, chat)) == ["Hey", "Again"]
    app.chats.show_version(ME, chat.id, first.id)
    assert texts(shown(app, chat)) == ["Hi", HELLO, "More", HELLO]


def test_an_edit_stops_the_reply_that_it_hides(app, stage):
    stage.script = ["So far", PAUSE]
    chat = app.chats.start(ME, "Hi", None, SETTINGS)
    eventually(lambda: stage.tasks)
    app.chats.edit(ME, chat.id, shown(app, chat)[0].id, "Hey", SETTINGS)
    assert eventually(lambda: stage.endings) == ["cancelled"]
    assert shown(app, chat)[-1].state == "streaming"


def test_what_goes_wrong_while_a_model_loads_is_told_under_the_message(make_app, stage, models_dir):
    app = make_app(stage, model_dirs=(models_dir,))
    stage.may_load.clear()
    app.models.switch("alpha")
    chat = app.chats.start(ME, "x" * 3000, None, SETTINGS)
    eventually(lambda: app.models._waiting_for_load)
    app.models.cancel_load()
    reply = finished(app, chat)[-1]
    assert (reply.state, "was cancelled" in reply.details.ending) == ("stopped", True)

    app.models.switch("alpha")
    app.chats.retry(ME, chat.id, reply.id, SETTINGS)
    stage.may_load.set()
    question, reply = finished(app, chat)
    assert (len(question.text), "kept above" in reply.details.ending) == (3000, True)


def test_a_refused_message_stores_nothing(app, make_app, stage):
    with pytest.raises(ContextOverflow, match=r"3,019 tokens.*2,048"):
        app.chats.start(ME, "x" * 3000, None, SETTINGS)
    with pytest.raises(BadInput, match="top_p"):
        app.chats.start(ME, "Hi", None, ChatSettings(sampling={"top_p": 4}))
    with pytest.raises(NoModel):
        make_app(stage).chats.start(ME, "Hi", None, SETTINGS)
    assert app.chats.recent(ME, 10) == []


@pytest.mark.parametrize(
    ("script", "state", "text", "ending"),
    [
        (["Half", GenerationFailed("It broke.")], "error", "Half", "It broke."),
        ([" ", "\n"], "error", " \n", "The model wrote nothing. Retry, or put it another way."),
        (list("abcdef"), "done", "abc", "The reply ends here because Length is 3 tokens."),
    ],
)
def test_a_reply_that_ends_early_says_why(app, stage, script, state, text, ending):
    stage.script = script
    chat = app.chats.start(ME, "Hi", None, ChatSettings(sampling={"max_new_tokens": 3}))
    reply = finished(app, chat)[-1]
    assert (reply.state, reply.text, reply.details.ending) == (state, text, ending)


def test_a_reply_that_cannot_be_saved_stays_on_show_and_says_so(app, monkeypatch):
    def full_disk(*_):
        raise StorageFailed("The disk is full.")

    monkeypatch.setattr(ChatStore, "update", full_disk)
    reply = finished(app, app.chats.start(ME, "Hi", None, SETTINGS))[-1]
    assert (reply.text, reply.state) == (HELLO, "error")
    assert "not saved" in reply.details.ending


def test_a_chat_belongs_to_its_owner(app):
    chat = app.chats.start(ME, "Hi", None, SETTINGS)
    assert app.chats.recent(Owner("guest"), 10) == []
    with pytest.raises(NotFound):
        app.chats.open(Owner("guest"), chat.id)


def test_deleting_a_chat_stops_its_reply_and_removes_its_messages(app, stage, on_disk):
    stage.script = ["So far", PAUSE]
    chat = app.chats.start(ME, "Hi", None, SETTINGS)
    eventually(lambda: stage.tasks)
    app.chats.delete(ME, chat.id)
    assert (eventually(lambda: stage.endings), on_disk(chat)) == (["cancelled"], [])


@pytest.mark.parametrize(
    ("text", "title"),
    [("  Hi\nthere ", "Hi there"), ("word " * 30, "word " * 11 + "word…"), ("字" * 99, "字" * 60)],
)
def test_the_first_message_names_the_chat(app, text, title):
    assert app.chats.start(ME, text, None, SETTINGS).title == title


def test_migrations_run_once_each_and_a_failing_one_changes_nothing(tmp_path):
    path = tmp_path / "db"
    Database(path).close()
    later = (*MIGRATIONS, "CREATE TABLE later (x)")
    for _ in range(2):
        Database(path, later).close()
    with pytest.raises(StorageFailed):
        Database(path, (*later, "DROP TABLE later; NOT SQL"))
    connection = sqlite3.connect(path)
    assert connection.execute("PRAGMA user_version").fetchone() == (len(later),)
    assert connection.execute("SELECT * FROM later").fetchall() == []
    connection.close()


def test_a_newer_or_damaged_database_is_refused_untouched(tmp_path):
    Database(tmp_path / "newer", (*MIGRATIONS, "CREATE TABLE later (x)")).close()
    (tmp_path / "damaged").write_bytes(b"not a database, but perhaps precious" * 9)
    for name, message in [("newer", "newer Inglenook"), ("damaged", "not a database")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StorageFailed, match=message):
            Database(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
