"""A typed message is never lost, sent twice or sent to another chat."""

import json
import re

import pytest
from playwright.sync_api import expect

from ..conftest import long
from ..support.chatting import HELLO, ME, Chatter, stored_chat
from .network import hold_next_request, lose_next_answer
from .restarting import RestartableServer
from .tab import PHONE, Tab

SEND = "**/page/composer/send"


def histories(app):
    return [Chatter(app, chat.id).texts for chat in app.store.recent(ME, 9)]


def drop(target, name, kind="text/plain"):
    transfer = target.page.evaluate_handle(
        """([name, type]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File(["a,b\\n1,2"], name, { type }));
            return transfer;
        }""",
        [name, kind],
    )
    for event in ("dragover", "drop"):
        target.dispatch_event(event, {"dataTransfer": transfer})


@pytest.mark.long
def test_a_message_whose_answer_was_lost_is_not_sent_again_after_a_restart(
    make_app, launcher, models_dir, visit
):
    with RestartableServer(make_app, launcher, models_dir) as server:
        tab = visit(server.url)
        lose_next_answer(tab, SEND)
        tab.submit("One")
        tab.shows("not answering")
        assert histories(server.app) == [["One", HELLO]]
        server.stop()
        server.start()
        tab.box.press("Enter")
        expect(tab.bodies).to_have_text(["One", HELLO])
        expect(tab.box).to_have_value("")
        assert histories(server.app) == [["One", HELLO]]


def test_a_message_whose_answer_was_lost_leaves_the_box_and_later_words_stay(app, tab):
    lose_next_answer(tab, SEND)
    tab.submit("One")
    tab.shows("not answering")
    tab.submit("One and two")
    tab.shows("had arrived after all")
    expect(tab.box).to_have_value(" and two")
    expect(tab.bodies).to_have_text(["One", HELLO])
    expect(tab.reply).to_have_attribute("data-state", "done")

    lose_next_answer(tab, SEND)
    tab.submit("Three")
    tab.shows("not answering")
    expect(tab.go().box).to_have_value("")
    assert histories(app) == [["One", HELLO, "Three", HELLO]]


@pytest.mark.parametrize("is_stored", [False, long(True)])
def test_two_tabs_keep_their_own_drafts_also_once_they_are_closed(app, url, visit, is_stored):
    address = f"{url}/?chat={stored_chat(app.store, ['Hi', 'Yes?'])}" if is_stored else url
    first = visit(address)
    first.box.fill("Mine")
    second = first.another_tab()
    second.shows("Draft in another tab: “Mine”")
    second.box.fill("Theirs")
    first.shows("Draft in another tab: “Theirs”")
    expect(first.box).to_have_value("Mine")

    first.page.close()
    second.page.goto("about:blank")
    third = second.another_tab(address)
    expect(third.box).to_have_value(re.compile("Mine"))
    expect(third.box).to_have_value(re.compile("Theirs"))


@pytest.mark.long
def test_a_sent_draft_stays_in_no_other_tab_not_even_a_duplicate(tab):
    tab.box.fill("Mine")
    with tab.page.expect_popup() as opened:
        tab.page.evaluate("void open(location.href)")
    duplicate = Tab(opened.value).ready()
    duplicate.button("Move it here").click()
    expect(duplicate.box).to_have_value("Mine")
    expect(tab.box).to_have_value("")
    duplicate.box.press("Enter")
    expect(duplicate.bodies).to_have_text(["Mine", HELLO])
    expect(tab.page.get_by_text("Draft in another tab")).to_be_hidden()


@pytest.mark.long
def test_the_drafts_that_the_first_release_left_in_the_browser_open(app, tab):
    chat = Chatter(app, stored_chat(app.store, ["Hi", "Yes?"]))
    shared = {
        f"draft.{chat.id}": "A message",
        f"draft.{chat.id}.start": "Well,",
        f"edit.{chat.id}.{chat.shown[0].id}": "An edit",
        "draft.new": "From a closed tab",
        "notebook.new": "A story",
    }
    for storage, values in [("localStorage", shared), ("sessionStorage", {"draft.new": "Mine"})]:
        stored = {f"inglenook.{name}": json.dumps(value) for name, value in values.items()}
        tab.page.evaluate(f"values => void Object.assign({storage}, values)", stored)
    expect(tab.go().box).to_have_value("Mine")
    tab.shows("From a closed tab")
    tab.link("A chat").click()
    expect(tab.box).to_have_value("A message")
    expect(tab.field("Start the reply with")).to_have_value("Well,")
    expect(tab.field("Edited text")).to_have_value("An edit")
    tab.link("A story").click()
    expect(tab.field("Notebook text")).to_have_value("A story")


def test_what_is_sent_while_a_chat_loads_goes_to_it_with_its_settings(app, url, visit, launcher):
    first = Chatter(app, stored_chat(app.store, ["A", "a"], "First"))
    second = Chatter(app, stored_chat(app.store, ["B", "b"], "Second"))
    settings = second.settings.model_copy(update={"system_prompt": "Be brief."})
    app.chats.save_settings(ME, second.id, settings)
    tab = visit(f"{url}/?chat={first.id}")
    tab.box.fill("For the first")
    release = hold_next_request(tab, f"**/page/chats/{second.id}")
    tab.link("Second").click()
    tab.page.keyboard.type("For the second\n")
    release()
    expect(tab.bodies).to_have_text(["B", "b", "For the second", HELLO])
    assert launcher.last_prompt.startswith("[system]Be brief.")
    tab.link("First").click()
    expect(tab.bodies).to_have_text(["A", "a"])
    expect(tab.box).to_have_value("For the first")


@pytest.mark.long
def test_a_chat_that_failed_to_load_keeps_what_was_typed_for_it(app, url, visit):
    first, second = (stored_chat(app.store, [title, "Yes?"], title) for title in ("One", "Two"))
    tab, held = visit(f"{url}/?chat={first}"), []
    tab.page.route(f"**/page/chats/{second}", lambda route: held.append(route), times=1)
    tab.link("Two").click()
    tab.box.fill("More")
    tab.run_handlers_until(lambda: held)
    held[0].abort()
    tab.shows("not answering")
    tab.box.press("Enter")
    expect(tab.bodies).to_have_text(["Two", "Yes?", "More", HELLO])


@pytest.mark.long
def test_a_message_for_a_chat_that_was_deleted_elsewhere_moves_to_a_new_chat(app, tab):
    tab.send("One")
    app.chats.delete(ME, app.store.recent(ME, 1)[0].id)
    tab.submit("Two")
    tab.shows("That chat does not exist")
    expect(tab.bodies).to_have_count(0)
    expect(tab.box).to_have_value("Two")
    assert histories(app) == []

    tab.send("Two")
    tab.box.fill("Three")
    tab.button("Models").click()
    app.chats.delete(ME, app.store.recent(ME, 1)[0].id)
    tab.button("New chat").click()
    expect(tab.box).to_have_value("Three")


@pytest.mark.long
def test_a_system_prompt_typed_while_the_server_is_away_is_saved_later(app, tab):
    tab.send("One")
    tab.button("Prompt").click()
    tab.page.route("**/settings", lambda route: route.abort(), times=1)
    tab.field("System prompt").fill("Be brief.")
    tab.shows("not answering")
    chat = Chatter(app, app.store.recent(ME, 1)[0].id)
    tab.run_handlers_until(lambda: chat.chat.settings.system_prompt == "Be brief.")
    expect(tab.page.get_by_role("alert")).to_have_count(0)


@pytest.mark.long
def test_a_system_prompt_that_the_server_lacks_outlasts_its_tab(app, url, visit):
    tab = visit(f"{url}/?chat={stored_chat(app.store, ['Hi', 'Yes?'])}")
    tab.page.route("**/settings", lambda route: route.abort())
    tab.button("Prompt").click()
    tab.field("System prompt").fill("Be brief.")
    tab.shows("Inglenook is not answering")
    address = tab.page.url
    tab.page.goto("about:blank")
    other = tab.another_tab(address)
    other.button("Prompt").click()
    expect(other.field("System prompt")).to_have_value("Be brief.")


@pytest.mark.long
@pytest.mark.parametrize("query", ["", "?compare=new"], ids=["new chat", "compare"])
def test_two_tabs_keep_their_own_unsent_system_prompts(url, visit, query):
    def system_prompt(tab):
        if not query:
            tab.button("Prompt").click()
        return tab.field("System prompt")

    first = visit(f"{url}/{query}")
    system_prompt(first).fill("First")
    second = first.another_tab()
    expect(system_prompt(second)).to_have_value("")
    system_prompt(second).fill("Second")
    first.page.goto("about:blank")
    expect(system_prompt(second.another_tab())).to_have_value("First")


@pytest.mark.long
def test_a_prompt_typed_after_a_comparison_outlasts_a_reload(url, visit):
    tab = visit(f"{url}/?compare=new")
    tab.field("Prompt").fill("Hi")
    tab.button("Run").click()
    expect(tab.button("Continue as a chat")).to_have_count(2)
    tab.field("Prompt").fill("And next")
    expect(tab.go().field("Prompt")).to_have_value("And next")


@pytest.mark.long
def test_two_tabs_keep_their_own_drafts_of_a_new_character(url, visit):
    first = visit(f"{url}/?shelf=characters&edit=")
    first.field("Name").fill("Ada")
    second = first.another_tab()
    second.field("Name").fill("Bob")
    second.button("Cancel").click()
    address = first.page.url
    first.page.goto("about:blank")
    expect(second.go(address).field("Name")).to_have_value("Ada")


@pytest.mark.long
def test_an_edit_outlasts_a_change_and_a_deletion_of_its_message(app, url, visit):
    chat = Chatter(app, stored_chat(app.store, ["One", "Two", "Three", "Four"]))
    tab = visit(f"{url}/?chat={chat.id}")
    tab.act(1, "Edit")
    tab.field("Edited text").fill("Mine")
    chat.do(app.editor.edit, 1, "Theirs")
    tab.button("Save").click()
    tab.shows("had been changed elsewhere")
    assert "Theirs" in [message.text for message in app.store.tree(chat.chat).messages()]

    tab.act(3, "Edit")
    tab.field("Edited text").fill("Rescue me")
    chat.do(app.editor.delete, 3)
    tab.button("Save").click()
    expect(tab.box).to_have_value("Rescue me")
    expect(tab.bodies).to_have_text(["One", "Mine", "Three"])


def test_a_file_dropped_on_the_box_is_attached_to_that_chat(app, tab):
    for name, kind in [("main.py", ""), ("notes.txt", "text/plain"), ("a.csv", "text/csv")]:
        drop(tab.box, name, kind)
    chips = tab.page.get_by_role("list", name="Attachments").get_by_role("listitem")
    expect(chips).to_contain_text(["main.py", "notes.txt", "a.csv"])
    expect(tab.page.get_by_role("dialog")).to_have_count(0)

    release = hold_next_request(tab, re.compile(r"/page/documents\?"))
    drop(tab.page.get_by_text("Pull up a chair"), "slow.py")
    tab.button("Temporary chat").click()
    with tab.page.expect_response(re.compile(r"/page/documents\?")):
        release()
    tab.button("New chat").click()
    expect(chips.last).to_contain_text("slow.py")

    drop(tab.page.get_by_text("Pull up a chair"), "story.txt")
    tab.shows("Imported 1 notebook")


@pytest.mark.long
def test_on_a_phone_enter_makes_a_line_break(url, visit, launcher):
    tab = visit(url, *PHONE, by_touch=True)
    tab.box.press_sequentially("One\nTwo")
    tab.press("Send")
    expect(tab.reply).to_have_attribute("data-state", "done")
    assert launcher.last_prompt == "[user]One\nTwo\n[assistant] "
    tab.act(0, "Edit")
    tab.field("Edited text").press("Enter")
    expect(tab.field("Edited text")).to_have_value(re.compile(r"\n.*\n", re.DOTALL))
