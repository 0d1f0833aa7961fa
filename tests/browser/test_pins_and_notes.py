"""Pins, the author's note, and the sections in View the prompt."""

import pytest
from playwright.sync_api import expect

from ..support.chatting import ME, Chatter, stored_chat
from ..support.scripted import PAUSE
from .tab import PHONE

pytestmark = pytest.mark.long

MARK = "Pinned: the model always reads this"


def marks(tab):
    return tab.page.get_by_text(MARK).locator("visible=true")


def test_a_reply_is_pinned_from_the_keyboard_while_it_streams(launcher, tab):
    launcher.script = ["One", PAUSE, " two."]
    tab.send("Count", until="streaming")
    tab.reply.get_by_role("button", name="Pin", exact=True).press("Enter")
    expect(marks(tab)).to_have_count(1)
    expect(tab.button("Unpin")).to_be_focused()

    launcher.resume.set()
    expect(tab.reply).to_have_attribute("data-state", "done")
    expect(marks(tab)).to_have_count(1)
    expect(marks(tab.go())).to_have_count(1)
    tab.button("Unpin").dblclick()
    expect(marks(tab)).to_have_count(0)


def test_by_touch_a_pin_is_refused_or_listed_in_the_prompt_and_taken_off_there(app, url, visit):
    chat_id = stored_chat(app.store, ["The key is here.", "la " * 700, "Go on.", "Yes."])
    tab = visit(f"{url}/?chat={chat_id}", *PHONE, by_touch=True)
    tab.act(1, "Pin")
    tab.shows("This message is not pinned")
    tab.act(0, "Pin")
    expect(marks(tab)).to_have_count(1)

    tab.menu("More ways to write", "View the prompt")
    sheet = tab.page.get_by_role("dialog")
    expect(sheet).to_contain_text("1 old message")
    tab.press(sheet.get_by_text("Pinned messages"))
    expect(sheet.locator("details[open] pre")).to_have_text("The key is here.")
    tab.press(sheet.get_by_role("button", name="Unpin"))
    expect(sheet).to_contain_text("2 old messages")
    expect(marks(tab)).to_have_count(0)


def test_the_note_and_the_ticks_are_saved_beside_what_another_tab_wrote(app, launcher, tab):
    tab.button("Prompt").click()
    tab.page.get_by_label("Recall old messages").uncheck()
    tab.send("Hi")
    chat = Chatter(app, app.store.recent(ME, 1)[0].id)
    theirs = {"authors_note": "Theirs.", "summarises": False}
    app.chats.save_settings(ME, chat.id, chat.chat.settings.model_copy(update=theirs))

    tab.field("Author's note").fill("Mine.")
    tab.shows("author's note too. It now has both texts")
    expect(tab.field("Author's note")).to_have_value("Theirs.\n\nMine.")
    tab.number("Depth").fill("0")
    tab.number("Depth").fill("-3")
    tab.send("Again")
    expect(tab.number("Depth")).to_have_value("0")
    assert launcher.last_prompt.endswith("[user]Again\n[system]Theirs.\n\nMine.\n[assistant] ")
    assert not chat.chat.settings.summarises
    assert not chat.chat.settings.recalls
