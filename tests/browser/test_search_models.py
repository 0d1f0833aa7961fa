"""Downloading the search models, and the line that tells a long chat about them."""

import re

import pytest
from fastapi import Response
from playwright.sync_api import expect

from modules.backends.embedding_models import SEARCH_MODELS
from modules.documents.vectors import vectors_name
from modules.library.models import small_models
from modules.owners import LOCAL_OWNER as ME

from ..chat.test_recall import QUESTION, long_chat
from ..documents.test_search_model_download import publish
from ..documents.test_search_models import PretendWorker, install
from ..support.chatting import attach
from ..support.scripted import eventually
from .test_sharing import signed_in

pytestmark = pytest.mark.long

CANCEL = "Cancel the download of the search models"
OFFER = "Get them on the Documents page"


@pytest.fixture
def hub(pretend_hub):
    yield publish(pretend_hub)
    pretend_hub.may_send.set()


class HoldUpTheNext:
    """Answers one request for weights as usual, and makes the Hub hold up those after it."""

    def __init__(self, hub):
        self._hub = hub

    def response(self, content, status):
        self._hub.may_send.clear()
        return Response(content, status)


def test_the_download_is_followed_cancelled_and_retried(app, url, visit, hub, monkeypatch):
    monkeypatch.setattr(small_models, "WARM_UP_SECONDS", 0)
    app.embedder._worker = PretendWorker()
    document_id = attach(app, "log.txt", b"The key is under the anchor.", "Logs")
    hub.faults = [HoldUpTheNext(hub)]
    tab = visit(f"{url}?documents=all")
    tab.button("Download them").dblclick()
    progress = re.compile(r"50% · 2 MB of 4 MB · about \d+ s left")
    tab.shows(progress)
    tab.go().shows(progress)
    expect(tab.button("Download them")).to_be_hidden()
    other = tab.another_tab()
    other.shows(progress)
    assert hub.starts == [0]

    other.press(CANCEL)
    tab.shows("Stopping…")
    hub.may_send.set()
    expect(tab.button("Download them")).to_be_visible()
    other.page.close()
    assert app.embedder.models.for_search() == ()

    hub.is_gated = True
    tab.press("Download them")
    tab.shows("could not be downloaded: it is gated")
    tab.go().shows("could not be downloaded: it is gated")
    hub.is_gated = False
    tab.press("Retry the download of the search models")
    expect(tab.page.locator("#embedder-notice")).to_be_hidden()
    expect(tab.page.locator("#embedder-download li")).to_have_count(0)
    eventually(lambda: app.index.store.get(ME, document_id).embedder == vectors_name(SEARCH_MODELS))


def test_a_long_chat_that_recalls_is_told_of_the_models(app, url, visit, models_dir):
    chat = long_chat(app)
    chat.send(QUESTION)
    tab = visit(f"{url}?chat={chat.id}")
    tab.press("Prompt")
    recalls = tab.page.get_by_role("checkbox", name="Recall old messages")
    recalls.scroll_into_view_if_needed()
    expect(tab.link(OFFER)).to_be_visible()
    recalls.uncheck()
    expect(tab.link(OFFER)).to_be_hidden()
    recalls.check()
    tab.link(OFFER).click()
    expect(tab.button("Download them")).to_be_visible()

    tab.open_view("New chat")
    with tab.page.expect_response(re.compile(r"/summary$")):
        tab.send("A short chat")
    expect(tab.link(OFFER)).to_be_hidden()

    tab.page.locator(f"#chat-list a[href*='{chat.id}']").click()
    expect(tab.link(OFFER)).to_be_visible()
    install(models_dir, *SEARCH_MODELS)
    tab.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(tab.link(OFFER)).to_be_hidden()


def test_only_an_admin_is_told(app, url, visit):
    for name in ("ada", "bob"):
        app.accounts.add(name, f"{name}'s password", is_admin=False)
    tab = signed_in(visit(url, is_open=False), "bob", "bob's password")
    requests = []
    tab.page.on("request", lambda request: requests.append(request.url))
    tab.press("Prompt")
    tab.page.get_by_role("checkbox", name="Recall old messages").scroll_into_view_if_needed()
    tab.send("Hello")
    with tab.page.expect_response(re.compile(r"/documents$")):
        tab.open_view("Documents")
    assert [each for each in requests if "documents/embedder" in each] == []
