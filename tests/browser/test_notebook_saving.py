"""What is typed into a notebook is kept, whatever happens to the server or in another tab."""

import re

import pytest
from playwright.sync_api import expect

from ..conftest import long
from ..support.chatting import ME, SETTINGS
from ..support.scripted import eventually
from .network import hold_next_request, lose_next_answer

SAVE = "**/page/notebooks"


@pytest.fixture
def notebook_id(app):
    return app.notebooks.save(ME, None, None, "Once", SETTINGS)


@pytest.fixture
def tab(url, visit, notebook_id):
    return visit(f"{url}/?notebook={notebook_id}")


def saved_texts(app):
    return sorted(app.notebooks.open(ME, chat.id).typed for chat in app.store.recent(ME, 9))


@pytest.mark.parametrize("is_left", [False, long(True)])
def test_text_typed_while_the_server_is_away_is_saved_when_it_is_back(app, tab, is_left):
    tab.page.route(SAVE, lambda route: route.abort())
    tab.field("Notebook text").fill("Once more")
    tab.shows("Not saved yet")
    if is_left:
        with tab.page.expect_event("requestfailed"):
            tab.button("New chat").click()
    tab.page.unroute_all()
    eventually(lambda: saved_texts(app) == ["Once more"])
    expect(tab.page.get_by_role("alert")).to_have_count(0)


@pytest.mark.long
def test_a_new_notebook_whose_answer_was_lost_is_made_once(app, tab):
    tab.button("New notebook").click()
    lose_next_answer(tab, SAVE)
    tab.field("Notebook text").fill("A")
    tab.shows("Not saved yet")
    tab.field("Notebook text").fill("A start")
    eventually(lambda: "A start" in saved_texts(app))
    assert saved_texts(app) == ["A start", "Once"]


@pytest.mark.parametrize("is_reloaded", [long(False), long(True)])
def test_text_typed_after_a_deletion_becomes_a_new_notebook(app, tab, notebook_id, is_reloaded):
    app.chats.delete(ME, notebook_id)
    if is_reloaded:
        tab.page.route(SAVE, lambda route: route.abort(), times=1)
    tab.field("Notebook text").fill("Once more")
    if is_reloaded:
        tab.shows("Not saved yet")
        tab.go()
    expect(tab.page).not_to_have_url(re.compile(notebook_id))
    expect(tab.field("Notebook text")).to_have_value("Once more")
    assert saved_texts(app) == ["Once more"]


def test_a_key_right_after_generate_keeps_what_is_generated(tab, launcher):
    launcher.script = [" upon", " a", " time"]
    release = hold_next_request(tab, "**/generate")
    for key in ("Control+Enter", "Control+Enter", "x"):
        tab.field("Notebook text").press(key)
    tab.shows("cannot be edited while the model writes")
    release()
    expect(tab.field("Notebook text")).to_have_value("Once upon a time")
    expect(tab.field("Notebook text")).to_be_editable()
    assert len(launcher.requests) == 1

    tab.button("Undo").press("Enter")
    expect(tab.button("Undo")).to_be_disabled()
    expect(tab.field("Notebook text")).to_be_focused()


@pytest.mark.long
def test_a_stale_save_is_noticed_and_both_texts_are_kept(app, tab, notebook_id):
    text = tab.field("Notebook text")
    app.notebooks.save(ME, notebook_id, None, "Once theirs", SETTINGS)
    text.fill("Once mine")
    tab.shows("had been changed elsewhere")
    tab.button("Show it").click()
    expect(text).to_have_value("Once theirs")
    tab.button("Redo").click()
    expect(text).to_have_value("Once mine")
