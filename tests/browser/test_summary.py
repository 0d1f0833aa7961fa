"""The summary at the cut line."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from modules.errors import GenerationFailed
from modules.owners import LOCAL_OWNER as ME

from ..support.scripted import PAUSE
from ..support.summarising import FILLER, SummarisingLauncher, long_chat
from .tab import PHONE

pytestmark = pytest.mark.long


@pytest.fixture
def launcher():
    return SummarisingLauncher()


@pytest.fixture
def chat(app):
    app.models.background.idle_seconds = 0
    return long_chat(app, 24)


def panel_of(tab):
    return tab.page.get_by_role("group", name="Summary")


def box_of(tab):
    return tab.page.get_by_role("textbox", name="Summary")


def start_editing(tab, text):
    tab.press(panel_of(tab).get_by_role("button", name="Edit"))
    box_of(tab).fill(text)


def test_an_old_chat_catches_up_when_it_is_opened_and_a_failure_has_a_retry(
    app, launcher, url, visit, monkeypatch
):
    app.models.background.idle_seconds = 0
    chat = long_chat(app, 60)
    is_broken = True

    def fail_after_the_first_piece():
        """It goes by what is stored, as the page's own requests may pre-empt any attempt."""
        if is_broken and any(message.details.summary for message in chat.shown):
            return [PAUSE, GenerationFailed("It broke.")]
        return None

    monkeypatch.setattr(launcher, "next_summary_script", fail_after_the_first_piece)
    tab = visit(f"{url}/?chat={chat.id}")
    note = tab.page.locator("#summary-note")
    expect(note).to_contain_text("% · Summarising earlier messages · about")
    launcher.resume.set()
    tab.press("Summary failed")
    expect(panel_of(tab).get_by_text("It broke.")).to_be_in_viewport()
    is_broken = False
    tab.press("Try again")
    expect(note).to_have_text("Summary")
    expect(panel_of(tab)).to_contain_text(chat.app.summary_editor.cut_line(ME, chat.id).text)

    tab.press("Turn off")
    tab.shows("The summary is off.")
    expect(tab.page.locator("#summarises input")).not_to_be_checked()
    tab.submit("And then?")
    tab.shows("Hello there, friend.")
    assert "A summary of" not in launcher.last_prompt
    tab.press("Turn on")
    expect(note).to_have_text("Summary")


def test_an_edit_survives_a_reload_and_a_second_tab(chat, launcher, url, visit):
    chat.app.summariser.wait(ME, chat.id)
    tab = visit(f"{url}/?chat={chat.id}")
    start_editing(tab, "Ann owes Bo.")
    expect(tab.button("Summary not saved")).to_be_visible()
    expect(box_of(tab.go())).to_have_value("Ann owes Bo.")

    other = tab.another_tab()
    start_editing(other, "<b>Cy</b> left.")
    panel_of(other).get_by_role("button", name="Save").dblclick()
    other.shows("The model gets your summary of them")
    expect(panel_of(other)).to_contain_text("<b>Cy</b> left.")

    box_of(tab).press("Enter")
    expect(box_of(tab)).to_have_value("Ann owes Bo.\n\n<b>Cy</b> left.")
    box_of(tab).press("Enter")
    expect(panel_of(tab).get_by_role("button", name="Edit")).to_be_focused()
    tab.send("And then?")
    assert "Ann owes Bo.\n\n<b>Cy</b> left." in launcher.last_prompt


def test_a_stale_edit_is_marked_and_can_be_kept_by_touch(chat, url, visit):
    chat.app.summariser.wait(ME, chat.id)
    tab = visit(f"{url}/?chat={chat.id}", *PHONE, by_touch=True, color_scheme="dark")
    tab.press("Summary")
    start_editing(tab, f"Ann owes Bo. {FILLER * 3}")
    tab.press("Save")
    expect(panel_of(tab).locator("mark")).to_contain_text("the gulls")

    tab.act(0, "Delete")
    tab.press("Dismiss")
    tab.press("Summary out of date")
    assert tab.button("Summary out of date").evaluate("it => it.scrollWidth <= it.clientWidth")
    expect(panel_of(tab)).to_contain_text("They spoke of fact1 ")
    violations = Axe().run(tab.page, context=".chat-summary, #context").response["violations"]
    assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == []
    tab.press("Keep my text")
    expect(tab.button("Keep my text")).to_be_hidden()
    expect(panel_of(tab)).to_contain_text("your summary of themAnn owes Bo.")


def test_summarise_says_which_setting_is_wrong(app, chat, url, visit):
    app.models.background.idle_seconds = 3600
    assert chat.send("And then?").finished
    invalid = chat.settings.model_copy(update={"sampling": {"temperature": -1}})
    app.store.change(chat.chat, settings=invalid)
    app.models.background.idle_seconds = 0
    tab = visit(f"{url}/?chat={chat.id}")
    tab.press("Summarise")
    expect(panel_of(tab)).to_contain_text("The summary could not be written. Temperature")
