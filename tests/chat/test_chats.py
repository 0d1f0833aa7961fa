"""Whole chats: titles, order, search, temporary ones and export."""

import json

import pytest

from modules.chat.markdown_export import as_markdown
from modules.errors import BadInput, NotFound
from modules.owners import Owner
from modules.store.merging import unpack
from modules.store.portable import PortableChat
from modules.store.records import ChatSettings

from ..support.chatting import HELLO, ME, SETTINGS, Chatter, stored_chat

GUEST = Owner("guest")


def test_a_chat_belongs_to_its_owner(app):
    chat = Chatter(app).insert("user", "Private")
    assert app.store.recent(GUEST, 10) == app.chats.search(GUEST, "private", 10) == []
    with pytest.raises(NotFound):
        app.chats.open(GUEST, chat.id)
    with pytest.raises(NotFound):
        app.editor.delete(ME, stored_chat(app.store, ["Another"]), chat.shown[0].id)


@pytest.mark.parametrize(
    ("text", "title"),
    [("  Hi\nthere ", "Hi there"), ("word " * 30, "word " * 11 + "word…"), ("字" * 99, "字" * 60)],
)
def test_the_first_message_names_the_chat(app, text, title):
    assert Chatter(app, character="Maud").send(text).send("Later").chat.title == title


def test_pinned_chats_come_first_and_a_new_title_is_found(app):
    old, _ = (stored_chat(app.store, ["Hi"], title) for title in ("Old", "New"))
    app.chats.pin(ME, old, True)
    app.chats.rename(ME, old, " Soup\nrecipes ")
    assert [chat.title for chat in app.store.recent(ME, 10)] == ["Soup recipes", "New"]
    assert [len(app.chats.search(ME, word, 9)) for word in ("old", "recipe")] == [0, 1]
    with pytest.raises(BadInput, match="title"):
        app.chats.rename(ME, old, " ")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("paris", "Paris"),
        ("CREME", "crème"),
        ("brûl", "brulee"),
        ("strasse", "Straße"),
        ("lodz", "Łódź"),
        ("東京", "東京"),
        ("京", "京"),
        ("タワー", "タワー"),
        ("서울", "서울"),
        ("москва", "МОСКВА"),
        ("🙂", "🙂"),
        ("brulee paris", "Paris"),
        ('"in paris"', "In Paris"),
        ('"paris in"', None),
        ("京東", None),
        ("aris", None),
        ('paris" OR NEAR(* ^', None),
        ("?!", None),
    ],
)
def test_search_ignores_case_and_accents_and_finds_cjk(app, query, found):
    text = "In Paris, crème brulee. Straße, Łódź, МОСКВА. 私は東京タワーへ。 서울에서 🙂"
    chat = Chatter(app, stored_chat(app.store, ["Where?", text]))
    hits = [(hit.message_id, hit.excerpt.match) for hit in app.chats.search(ME, query, 9)]
    assert hits == ([(chat.shown[1].id, found)] if found else [])


def test_search_finds_replies_and_versions_that_are_not_on_show(app):
    chat = Chatter(app).send("Hi")
    shown = chat.finished[-1].id
    chat.do(app.editor.edit, -1, "Something else")
    hidden, _ = app.chats.open(ME, chat.id).versions[shown]
    assert [hit.message_id for hit in app.chats.search(ME, "friend", 9)] == [hidden]


def test_a_temporary_chat_never_touches_the_disk_unless_it_is_kept(app, make_app, launcher):
    def is_on_disk():
        files = [path for path in app.settings.user_data.rglob("*") if path.is_file()]
        return any(b"xyzzy" in path.read_bytes() for path in files)

    chat = Chatter(app, temporary=True, settings=ChatSettings(system_prompt="xyzzy")).send("xyzzy")
    assert chat.texts == ["xyzzy", HELLO]
    chat.do(app.editor.edit, 1, "xyzzy too")
    assert (len(app.chats.search(ME, "xyzzy", 9)), is_on_disk()) == (2, False)
    with pytest.raises(NotFound, match="temporary chat is gone"):
        make_app(launcher).chats.open(ME, chat.id)

    kept = Chatter(make_app(launcher), app.chats.make_permanent(ME, chat.id))
    assert (kept.texts, is_on_disk()) == (["xyzzy", "xyzzy too"], True)
    assert [summary.id for summary in app.store.recent(ME, 9)] == [kept.id]


def test_an_export_imports_again_with_nothing_lost(app, launcher):
    launcher.script = ["<think>", "Hmm", "</think>", "Yes"]
    settings = ChatSettings(system_prompt="Be brief.", sampling={"top_k": 3})
    chat = Chatter(app, character="Maud", settings=settings)
    for letter in "abc":
        assert chat.send(letter * 500).finished[-1].state == "done"
    assert chat.shown[-1].details.context_starts_at
    chat.do(app.editor.edit, 1, "Edited")
    app.chats.pin(ME, chat.id, True)

    exported = json.loads(json.dumps(app.chats.export(ME, chat.id).document()))
    there = unpack(app.store, GUEST, PortableChat.model_validate(exported))
    assert app.chats.export(GUEST, there.chat_id).document() == exported
    assert unpack(app.store, ME, PortableChat.model_validate(exported)).outcome == "present"


def test_markdown_has_the_branch_on_show(app, launcher):
    chat = Chatter(app).insert("user", "Hi").insert("assistant", "Hidden")
    launcher.script = ["<think>a\n\nb</think>", "**Yes**"]
    chat.do(app.chat_service.retry, -1, SETTINGS)
    assert chat.texts[-1] == "**Yes**"
    assert as_markdown(app.chats.export(ME, chat.id)) == (
        "# Hi\n\n## You\n\nHi\n\n## Assistant\n\n> *Reasoning*\n> \n> a\n> \n> b\n\n**Yes**\n"
    )
