"""A summary belongs to its branch, and the user's edit of it is never lost."""

from dataclasses import replace

import pytest

from modules.chat.prompt.summary import HEADING
from modules.errors import BadInput, NoModel, NotFound, StaleSave
from modules.owners import LOCAL_OWNER as ME
from modules.store.merging import unpack
from modules.store.portable import PortableChat

from ..support.chatting import Chatter
from ..support.scripted import eventually, words
from ..support.summarising import CONTEXT, FILLER, facts_in, long_chat
from .test_summaries import caught_up, idle_at_once, launcher, summary_in  # noqa: F401

MINE = "Ann owes Bo nine pounds."


@pytest.fixture
def chat(app):
    chat = long_chat(app, 20).send("And then?")
    assert chat.finished
    caught_up(chat)
    return chat


def line_of(chat):
    return chat.app.summary_editor.cut_line(ME, chat.id)


def edit(chat, text=MINE, line=None):
    line = line or line_of(chat)
    message_id = (line.unused_edit or line).message_id
    chat.app.summary_editor.edit(ME, chat.id, message_id, text, line.revision)


def rewrite(chat):
    line = line_of(chat)
    chat.app.summary_editor.rewrite(
        ME, chat.id, (line.unused_edit or line).message_id, line.revision
    )


def in_prompt(chat):
    return summary_in(chat.prompt(".")).removeprefix(HEADING)


def grow(chat, exchanges=4):
    for number in range(exchanges):
        assert chat.send(f"fact{100 + number} {FILLER * 2}").finished
        caught_up(chat)


def test_a_deleted_messages_words_leave_the_prompt_and_the_export_at_once(app, chat):
    assert 1 in facts_in(in_prompt(chat))
    with app.models.lease():
        chat.do(app.editor.delete, 1)
        assert 1 not in facts_in(chat.prompt(".").text)
        assert 1 not in facts_in(app.chats.export(ME, chat.id).model_dump_json())
        assert line_of(chat).is_behind
    assert facts_in(caught_up(chat).text)[:2] == [0, 2]
    assert 1 not in facts_in(str(app.store.tree(chat.chat).messages()))


def test_an_edit_above_has_the_summary_written_again_and_one_below_does_not(app, chat):
    before = in_prompt(chat)
    chat.do(app.editor.edit, -1, "Something else.")
    assert in_prompt(chat) == before
    chat.do(app.editor.edit, 0, f"fact77 {FILLER}")
    assert in_prompt(chat) == ""
    assert 77 in facts_in(caught_up(chat).text)


def test_each_branch_has_its_own_summary(app, chat):
    edit(chat)
    first = chat.shown[1].id
    chat.do(app.chat_service.retry, 1, chat.settings)
    assert chat.finished
    assert in_prompt(chat) == ""
    assert line_of(chat).unused_edit is None
    app.chats.show_version(ME, chat.id, first)
    assert line_of(chat).text == MINE


@pytest.mark.parametrize("action", ["retry", "continue_reply"])
def test_another_version_of_a_recent_reply_has_the_summary(app, chat, action):
    edit(chat)
    chat.do(getattr(app.chat_service, action), -1, chat.settings)
    assert chat.finished
    assert MINE in in_prompt(chat)


def test_later_summaries_build_on_an_edit(chat):
    edited_at = line_of(chat).message_id
    edit(chat)
    assert line_of(chat).is_edited
    grow(chat, 2)
    line = line_of(chat)
    assert line.message_id > edited_at
    assert line.text.startswith(f"{MINE}\n\nThey spoke of")
    assert line.unused_edit is None


def test_a_stale_edit_is_shown_and_is_used_again_once_it_is_kept(app, chat):
    edit(chat)
    chat.do(app.editor.edit, 0, f"fact77 {FILLER}")
    line = caught_up(chat)
    assert line.unused_edit.text == MINE
    assert line.unused_edit.is_stale
    assert MINE not in in_prompt(chat)
    assert 77 in facts_in(line.text)
    edit(chat, line.unused_edit.text)
    assert caught_up(chat).unused_edit is None
    assert in_prompt(chat).startswith(MINE)


def test_an_edit_that_is_kept_follows_a_line_that_has_moved_up(app):
    chat = long_chat(app, 24)
    edited_at = caught_up(chat).message_id
    edit(chat)
    chat.do(app.editor.delete, 0)
    assert caught_up(chat).starts_at < edited_at
    edit(chat)
    assert caught_up(chat).unused_edit is None
    assert in_prompt(chat) == MINE


def test_a_stale_edit_can_be_given_up(app, chat):
    edit(chat)
    chat.do(app.editor.edit, 0, f"fact77 {FILLER}")
    written = caught_up(chat).text
    rewrite(chat)
    assert line_of(chat).unused_edit is None
    assert line_of(chat).text == written


def test_a_summary_can_be_written_again(chat, launcher):  # noqa: F811
    edit(chat)
    caught_up(chat)
    launcher.summary_scripts = [words("Another try.")]
    rewrite(chat)
    line = caught_up(chat)
    assert "Another try." in line.text
    assert MINE not in line.text


def test_without_a_model_asking_for_a_summary_is_refused_and_discards_nothing(app, chat):
    edit(chat)
    app.models.unload()
    with pytest.raises(NoModel):
        app.summary_editor.ask(ME, chat.id)
    with pytest.raises(NoModel):
        rewrite(chat)
    assert line_of(chat).text == MINE


def test_a_model_that_has_gone_idle_is_loaded_again_only_when_the_user_asks(app, chat, launcher):  # noqa: F811
    launcher.backends[-1].close()
    app.summariser.catch_up(ME, chat.id)
    assert not app.models.status().loading
    assert len(launcher.backends) == 1
    launcher.summary_scripts = [words("Another try.")]
    rewrite(chat)
    eventually(lambda: "Another try." in line_of(chat).text)
    assert len(launcher.backends) == 2


def test_an_edit_outlives_its_message_and_goes_back_to_it(app, chat):
    edit(chat)
    holder = line_of(chat).message_id
    app.editor.delete(ME, chat.id, holder)
    assert caught_up(chat).unused_edit.text == MINE
    app.editor.restore(ME, chat.id, holder)
    assert caught_up(chat).text == MINE
    assert [message.id for message in chat.shown if message.details.edited_summary] == [holder]


def test_an_edit_from_a_second_tab_does_not_replace_the_first(chat):
    seen_by_both = line_of(chat)
    edit(chat, MINE, seen_by_both)
    edit(chat, MINE, seen_by_both)
    with pytest.raises(StaleSave):
        edit(chat, "Bo owes Ann.", seen_by_both)
    with pytest.raises(StaleSave):
        chat.app.summary_editor.rewrite(ME, chat.id, seen_by_both.message_id, seen_by_both.revision)
    assert line_of(chat).text == MINE


def test_bad_edits_are_refused(chat):
    with pytest.raises(BadInput, match="Type a summary"):
        edit(chat, " \n")
    with pytest.raises(BadInput, match="50,000"):
        edit(chat, "x" * 50_001)
    with pytest.raises(NotFound):
        edit(chat, MINE, replace(line_of(chat), message_id=10_000))


def test_an_edit_that_is_too_long_is_used_as_far_as_it_fits_and_then_shortened(chat):
    text = " ".join(f"There is fact{number}{', too' * 50}." for number in range(200, 230))
    edit(chat, text)
    line = caught_up(chat)
    assert line.text == text
    assert line.left_out.startswith(" There is")
    assert in_prompt(chat) + line.left_out == text
    grow(chat, 2)
    assert line_of(chat).left_out == ""
    assert {200, 229} <= set(facts_in(line_of(chat).text))


def test_a_smaller_context_gets_the_start_of_a_summary_and_then_a_shorter_one(app, launcher):  # noqa: F811
    launcher.backends[-1].info = replace(launcher.info, context_length=2 * CONTEXT)
    launcher.summary_scripts = [words(" ".join(f"There is fact{n} too." for n in range(200, 220)))]
    chat = long_chat(app, 40).send("And then?")
    assert chat.finished
    caught_up(chat)
    app.models.switch("beta").result()
    assert in_prompt(chat).startswith("There is fact200 too.")
    assert line_of(chat).left_out
    assert caught_up(chat).left_out == ""
    assert in_prompt(chat) == line_of(chat).text


def test_an_export_carries_the_edit_and_an_import_keeps_it(app, chat):
    before_edit = app.chats.export(ME, chat.id)
    edit(chat)
    document = app.chats.export(ME, chat.id).model_dump(mode="json")
    unpack(app.store, ME, before_edit)
    assert line_of(chat).text == MINE
    app.chats.delete(ME, chat.id)
    imported = unpack(app.store, ME, PortableChat.model_validate(document))
    line = line_of(Chatter(app, imported.chat_id))
    assert line.text == MINE
    assert line.is_edited
