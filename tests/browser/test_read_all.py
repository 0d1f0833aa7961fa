"""Read all in the page."""

import re

import pytest
from playwright.sync_api import expect

from ..chat.test_whole_documents import log
from ..support.chatting import HELLO
from ..support.scripted import PAUSE

pytestmark = pytest.mark.long


def attach(tab, text):
    with tab.page.expect_file_chooser() as chooser:
        tab.press("Attach")
    chooser.value.set_files({"name": "log.txt", "mimeType": "text/plain", "buffer": text.encode()})
    tab.shows(f"{len(text):,} characters")


def test_a_reading_is_offered_survives_a_reload_and_goes_on_after_stop(tab, launcher):
    attach(tab, log(6000))
    tab.send("How was the wind?")
    expect(tab.reply).to_contain_text(re.compile(r"Saw \d+% of log\.txt\."))
    launcher.first = [["<b>Gales.</b>"], ["NONE"], [PAUSE]]
    tab.button("Read all of it").dblclick(delay=100)
    progress = re.compile(r"Reading part 3 of \d+ · about \d+ s left")
    expect(tab.reply).to_contain_text(progress)
    expect(tab.go().reply).to_contain_text(progress)
    tab.press("Stop")
    tab.shows("<b>Gales.</b>")
    tab.go().shows("<b>Gales.</b>")
    expect(tab.reply.locator(".versions")).to_contain_text("2/2")

    tab.press("Go on from here")
    expect(tab.bodies.last).to_have_text(HELLO)
    expect(tab.reply).to_contain_text(re.compile(r"Read all \d+ parts"))
    expect(tab.reply.locator(".reading li").first).to_contain_text("<b>Gales.</b>")
    expect(tab.button("Read all of it")).to_have_count(0)


def test_the_choice_stays_with_the_draft_and_is_for_one_message(tab):
    choice = tab.page.get_by_role("checkbox", name="Read all of it")
    attach(tab, log(3000))
    choice.press("Space")
    expect(choice).to_be_focused()
    tab.go()
    expect(choice).to_be_checked()
    tab.send("How was the wind?")
    expect(tab.reply).to_contain_text("Read all")
    expect(choice).to_have_count(0)
    tab.send("And the rain?")
    expect(tab.reply).to_contain_text("Saw")


def test_a_long_reading_says_its_size_first(tab, launcher):
    text = log(101_000)
    attach(tab, text)
    tab.send("How was the wind?")
    tab.press("Read all of it")
    tab.shows(f"That is {len(text):,} characters.")
    assert len(launcher.requests) == 1
    launcher.first = [[PAUSE]]
    tab.press("Read all")
    tab.shows("Reading part 1 of")
