"""Retrying, editing, continuing and deleting, none of which may lose a word."""

import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from modules.chat.chats import WINDOW
from modules.errors import NotFound

from ..support.chatting import HELLO, ME, SETTINGS, Chatter, stored_chat
from ..support.scripted import PAUSE, eventually


@pytest.fixture
def chat(app):
    return Chatter(app, stored_chat(app.store, ["Q1", "A1", "Q2", "A2"]))


def test_retry_and_resend_make_branches_and_lose_nothing(app, chat):
    first_answer = chat.shown[1].id
    chat.do(app.chat_service.retry, 1, SETTINGS)
    assert chat.texts == ["Q1", HELLO]
    chat.do(app.chat_service.resend, 0, SETTINGS, "Hey")
    assert chat.texts == ["Hey", HELLO]
    app.chats.show_version(ME, chat.id, first_answer)
    assert chat.texts == ["Q1", "A1", "Q2", "A2"]


def test_retrying_a_users_message_gets_another_reply_to_it(app, chat):
    chat.do(app.chat_service.retry, 2, SETTINGS)
    assert chat.texts == ["Q1", "A1", "Q2", HELLO]
    assert list(map(len, app.chats.open(ME, chat.id).versions.values())) == [1, 1, 1, 2]


def test_an_edit_stops_the_reply_that_it_hides(app, launcher):
    launcher.script = ["So far", PAUSE]
    chat = Chatter(app).send("Hi")
    eventually(lambda: launcher.requests)
    chat.do(app.chat_service.resend, 0, SETTINGS, "Hey")
    assert eventually(lambda: launcher.endings) == ["cancelled"]
    assert chat.shown[-1].state == "streaming"


@pytest.mark.parametrize(
    ("position", "prompt_end", "texts"),
    [(1, "[assistant]A1", ["Q1", "A1 and on"]), (2, "[user]Q2", ["Q1", "A1", "Q2 and on"])],
)
def test_any_message_continues_as_a_new_version(app, launcher, chat, position, prompt_end, texts):
    launcher.script, original = [" and", " on"], chat.shown[position]
    chat.do(app.chat_service.continue_reply, position, SETTINGS)
    assert (chat.texts, chat.shown[-1].role) == (texts, original.role)
    assert launcher.last_prompt.endswith(prompt_end)
    assert launcher.requests[-1].min_tokens > 0
    app.chats.show_version(ME, chat.id, original.id)
    assert chat.texts == ["Q1", "A1", "Q2", "A2"]


def test_saving_an_edit_leaves_what_follows_as_it_is_and_the_old_text_as_a_version(app, chat):
    before = chat.shown
    chat.do(app.editor.edit, 1, "Better")
    assert (chat.texts[1], chat.shown[2:]) == ("Better", before[2:])
    old, new = app.chats.open(ME, chat.id).versions[before[1].id]
    for version, texts in [(old, ["Q1", "A1"]), (new, ["Q1", "Better", "Q2", "A2"])]:
        app.chats.show_version(ME, chat.id, version)
        assert chat.texts == texts
    assert chat.send("Q3").texts[-3:] == ["A2", "Q3", HELLO]


def test_an_undone_deletion_hides_nothing_that_was_sent_since(app, chat):
    deleted = chat.do(app.editor.delete, -1).messages[0]
    assert chat.send("Q3").texts[-3:] == ["Q2", "Q3", HELLO]
    app.editor.restore(ME, chat.id, deleted.id)
    assert chat.texts == ["Q1", "A1", "Q2", "A2", "Q3", HELLO]


def test_an_automatic_title_keeps_no_text_that_is_gone(app):
    chat = Chatter(app).insert("user", "my password").insert("user", "Hello")
    chat.do(app.editor.delete, 0)
    assert chat.chat.title == "Hello"
    chat.do(app.editor.edit, 0, "Good day")
    assert chat.chat.title == "Good day"


@pytest.mark.parametrize("position", range(4))
def test_a_lone_message_is_deleted_alone_and_comes_back(app, chat, position):
    before = chat.shown
    chat.do(app.editor.delete, position)
    assert chat.texts == [m.text for m in before if m is not before[position]]
    assert app.chats.search(ME, before[position].text, 9) == []
    app.editor.restore(ME, chat.id, before[position].id)
    assert chat.shown == before
    assert len(app.chats.search(ME, before[position].text, 9)) == 1


def test_a_version_is_deleted_with_its_branch_and_comes_back(app, chat):
    chat.do(app.editor.edit, 1, "Better")
    before = chat.shown
    assert len(chat.do(app.editor.delete, 1).messages) == 3
    assert chat.texts == ["Q1", "A1"]
    app.editor.restore(ME, chat.id, before[1].id)
    assert chat.shown == before


def test_an_undo_waits_for_that_of_the_message_before_it(app, chat):
    *_, question, answer = before = chat.shown
    for _ in range(2):
        chat.do(app.editor.delete, -1)
    with pytest.raises(NotFound, match="Undo that first"):
        app.editor.restore(ME, chat.id, answer.id)
    for message in (question, answer):
        app.editor.restore(ME, chat.id, message.id)
    assert chat.shown == before


STEPS = st.tuples(st.sampled_from(["add", "revise", "delete", "undo", "show"]), st.integers(0, 99))


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, max_size=25))
def test_any_order_of_changes_leaves_a_tree_that_has_every_text_not_deleted(app, steps):
    chat, deleted = Chatter(app, stored_chat(app.store, ["a", "b"])), {}
    tree, written = app.store.tree(chat.chat), {"a", "b"}
    for number, (step, pick) in enumerate(steps):
        messages = tree.messages()
        target = messages[pick % len(messages)].id if messages else None
        if step == "add" or not target:
            written.add(str(number))
            chat.insert("user", str(number))
        elif step == "revise":
            written.add(str(number))
            app.editor.edit(ME, chat.id, target, str(number))
        elif step == "delete":
            deleted[target] = app.editor.delete(ME, chat.id, target).messages
        elif step == "show":
            app.chats.show_version(ME, chat.id, target)
        elif deleted:
            with contextlib.suppress(NotFound):
                app.editor.restore(ME, chat.id, choice := list(deleted)[pick % len(deleted)])
                del deleted[choice]
        ids = {None, *(message.id for message in tree.messages())}
        assert all(m.parent_id in ids and (m.parent_id or 0) < m.id for m in tree.messages())
        assert chat.chat.head_id in ids and not tree.child_ids(chat.chat.head_id)
    gone = {message.text for messages in deleted.values() for message in messages}
    assert {message.text for message in tree.messages()} | gone == written


def test_a_long_chat_is_read_a_stretch_at_a_time(app):
    chat = Chatter(app, stored_chat(app.store, map(str, range(200))))

    def numbers(window):
        return [int(message.text) for message in window.messages]

    first = chat.shown[0].id
    assert chat.texts == list(map(str, range(200 - WINDOW, 200)))
    assert numbers(app.chats.messages_before(ME, chat.id, first)) == list(range(120, 160))
    assert numbers(app.chats.open(ME, chat.id, around=first - 100)) == list(range(40, 100))


def test_stepping_through_early_versions_remembers_the_choices_further_down(app, chat):
    first_answer, second_answer = chat.shown[1].id, chat.shown[3].id
    chat.do(app.chat_service.retry, 3, SETTINGS)
    assert chat.texts[-1] == HELLO
    app.chats.show_version(ME, chat.id, second_answer)
    chat.do(app.chat_service.retry, 1, SETTINGS)
    other_answer = chat.finished[-1].id
    app.chats.show_version(ME, chat.id, first_answer)
    assert chat.texts == ["Q1", "A1", "Q2", "A2"]

    app.editor.delete(ME, chat.id, other_answer)
    chat.do(app.chat_service.retry, 1, SETTINGS)
    chat.do(app.editor.delete, 1)
    assert chat.texts == ["Q1", "A1", "Q2", "A2"]
