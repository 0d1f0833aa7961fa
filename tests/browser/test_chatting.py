import re
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from modules.errors import GenerationFailed
from modules.ui.server import build_page

from ..support.scripted import PAUSE, eventually, words
from ..support.servers import serving
from .tab import Tab

HELLO = "Hello there, friend."


def test_markdown_streams_and_goes_on_across_a_reload(tab, launcher):
    launcher.script = [
        *words("# Soup\n\nTake **two** leeks"),
        PAUSE,
        *words(".\n\n- salt\n- pepper"),
    ]
    tab.send("A recipe?", until="streaming")
    for _ in ("live", "after a reload"):
        expect(tab.reply.locator("strong")).to_have_text("two")
        expect(tab.button("Stop")).to_be_visible()
        tab.go()
    launcher.resume.set()
    expect(tab.reply).to_have_attribute("data-state", "done")
    expect(tab.reply.locator("li")).to_have_text(["salt", "pepper"])
    expect(tab.reply).to_contain_text("tok/s · alpha")
    tab.shows(f"context {len(launcher.last_prompt) + 10} of 2,048")


def test_stop_and_escape_keep_the_text(tab, launcher):
    launcher.script = ["So far", PAUSE, " never"]
    for stop in (tab.button("Stop").click, lambda: tab.page.keyboard.press("Escape")):
        tab.send("Hi", until="streaming")
        expect(tab.bodies.last).to_have_text("So far")
        stop()
        expect(tab.reply).to_have_attribute("data-state", "stopped")
        expect(tab.bodies.last).to_have_text("So far")


def test_a_failure_shows_in_place_and_retry_and_edit_keep_every_version(tab, launcher):
    launcher.script = ["Half", GenerationFailed("It broke.")]
    tab.send("Hi", until="error")
    expect(tab.reply).to_contain_text("It broke.")
    launcher.script = ["Whole"]
    tab.act(-1, "Retry")
    expect(tab.bodies).to_have_text(["Hi", "Whole"])
    tab.button("Previous version").click()
    expect(tab.bodies).to_have_text(["Hi", "Half"])
    expect(tab.button("Next version")).to_be_focused()

    tab.act(0, "Edit")
    tab.page.get_by_role("textbox", name="Edited text").fill("Hey")
    tab.go().button("Resend").click()
    expect(tab.bodies).to_have_text(["Hey", "Whole"])
    tab.shows("2/2")


def test_enter_sends_but_not_with_shift_or_while_composing(tab, launcher):
    tab.box.fill("one")
    tab.box.press("Shift+Enter")
    tab.box.press_sequentially("  two")
    tab.box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    tab.box.press_sequentially("!")
    tab.button("Send").click()
    expect(tab.reply).to_have_attribute("data-state", "done")
    assert launcher.last_prompt == "[user]one\n  two!\n[assistant] "
    expect(tab.box).to_have_value("")


@pytest.mark.long
def test_a_draft_survives_an_error_a_reload_and_a_change_of_chat(tab):
    tab.send("First chat")
    tab.submit("x" * 3000)
    tab.shows("This message is too long")
    expect(tab.go().box).to_have_value("x" * 3000)
    tab.button("New chat").click()
    expect(tab.box).to_have_value("")
    tab.box.fill("Another draft")
    tab.page.get_by_role("link", name="First chat").click()
    expect(tab.box).to_have_value("x" * 3000)
    tab.page.go_back()
    expect(tab.box).to_have_value("Another draft")


@pytest.mark.long
def test_a_reply_lands_in_its_own_chat(tab, launcher):
    launcher.script = ["For A", PAUSE, ", all of it"]
    tab.send("Chat A", until="streaming")
    eventually(lambda: launcher.requests)
    launcher.script = ["For B"]
    tab.button("New chat").click()
    tab.send("Chat B")
    launcher.resume.set()
    eventually(lambda: len(launcher.endings) == 2)
    expect(tab.bodies).to_have_text(["Chat B", "For B"])
    tab.page.get_by_role("link", name="Chat A").click()
    expect(tab.bodies).to_have_text(["Chat A", "For A, all of it"])


@pytest.mark.long
def test_a_stale_tab_adds_to_the_chat(tab, visit):
    tab.send("One")
    visit(tab.page.url).send("Two")
    tab.send("Three")
    expect(tab.bodies).to_have_text(["One", HELLO, "Two", HELLO, "Three", HELLO])


@pytest.mark.long
def test_a_tab_from_before_a_restart_keeps_the_history(app, make_app, launcher, models_dir, visit):
    with serving(build_page(app)) as url:
        (tab := visit(url)).send("One")
        tab.send("Two")
    app.close()
    (later := make_app(launcher, model_dirs=(models_dir,))).load_first_model().result()
    with serving(build_page(later), urlsplit(url).port):
        tab.send("Three")
        expect(tab.go().bodies).to_have_text(["One", HELLO, "Two", HELLO, "Three", HELLO])
    assert re.findall(r"\[user](\w+)", launcher.last_prompt) == ["One", "Two", "Three"]


def test_what_anyone_writes_stays_text_and_code_copies_as_written(tab, launcher):
    code = 'if a < b:\n\tprint("\\\\")'
    attack = "<img src=x onerror=boom()> [x](javascript:boom()) ![](https://pictures.example/a.png)"
    launcher.script = [f"{attack}\n\n```python\n{code}\n```"]
    tab.send(attack)
    expect(tab.page.locator(".message-body :is(img, [href^=javascript])")).to_have_count(0)
    expect(tab.bodies.first).to_have_text(attack)
    tab.button("Copy code").click()
    tab.has_copied(code)


@pytest.mark.long
def test_the_view_follows_only_at_the_bottom_and_a_selection_survives(tab, launcher):
    launcher.script = ["A line.\n\n" * 80 + "Keep this", PAUSE, " and more", "\n\nThe end." * 30]
    tab.send("Hi", until="streaming")
    live = tab.reply.get_by_text("Keep this")
    expect(live).to_be_in_viewport()
    live.evaluate("p => getSelection().setBaseAndExtent(p.firstChild, 0, p.firstChild, 4)")
    live.hover()
    tab.page.mouse.wheel(0, -100_000)
    expect(tab.bodies.first).to_be_in_viewport()
    launcher.resume.set()
    expect(tab.reply).to_have_attribute("data-state", "done")
    expect(tab.bodies.first).to_be_in_viewport()
    assert tab.page.evaluate("getSelection().toString()") == "Keep"
    tab.button("Jump to the latest").click()
    expect(tab.reply.get_by_text("The end.").last).to_be_in_viewport()


@pytest.mark.long
def test_the_page_marks_where_the_context_starts(tab):
    for letter in "abc":
        tab.send(letter * 700)
    marked = tab.page.locator("[data-role=user]", has=tab.page.locator(".cut-mark:visible"))
    expect(marked).to_contain_text("c" * 700)


@pytest.mark.long
def test_a_chat_is_deleted_after_a_question(tab):
    tab.send("Short-lived")
    address = tab.page.url
    tab.chat_menu("Short-lived", "Delete")
    tab.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(tab.page.get_by_role("link", name="Short-lived")).to_have_count(0)
    expect(tab.bodies).to_have_count(0)
    tab.go(address).shows("That chat does not exist")


@pytest.mark.long
def test_a_double_click_presses_one_button(tab, launcher):
    launcher.script = ["So far", PAUSE]
    tab.box.fill("Hi")
    tab.button("Send").dblclick(delay=150)
    expect(tab.bodies.last).to_have_text("So far")
    tab.submit("Half a thought")
    tab.shows("Wait for the reply to end")
    tab.button("Stop").dblclick(delay=150)
    expect(tab.reply).to_have_attribute("data-state", "stopped")
    tab.reply.get_by_role("button", name="Retry").dblclick()
    expect(tab.reply).to_contain_text("2/2")
    expect(tab.go().box).to_have_value("Half a thought")
    assert (len(launcher.requests), launcher.endings) == (2, ["cancelled"])


@pytest.mark.long
def test_a_draft_survives_another_tab_and_the_deletion_of_its_chat(tab):
    other = Tab(tab.page.context.new_page()).go(tab.page.url)
    tab.box.fill("Mine")
    other.send("Theirs")
    expect(tab.go().box).to_have_value("Mine")

    other.box.fill("Orphan")
    httpx.delete(other.page.url.replace("/?chat=", "/page/chats/"))
    expect(other.go().box).to_have_value(re.compile("Orphan$"))


@pytest.mark.long
def test_the_page_recovers_from_a_server_that_does_not_answer(tab):
    tab.send("First")
    tab.button("New chat").click()
    tab.send("Second")
    address = tab.page.url
    tab.page.route("**/page/{library,chats/*}", lambda route: route.abort())
    tab.page.get_by_role("link", name="First").click()
    tab.shows("not answering")
    expect(tab.page).to_have_url(address)
    tab.page.reload()
    tab.shows("Trying again")
    tab.page.unroute_all()
    expect(tab.bodies).to_have_text(["Second", HELLO])
    expect(tab.page.get_by_role("alert")).to_have_count(0)
