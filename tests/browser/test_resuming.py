"""Reading ahead and saved caches, in the page and on a real worker."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from modules.types import LoadOptions

from ..support.chatting import Chatter, stored_chat

STORY = "The tide came in at six. " * 8


@pytest.mark.long
@pytest.mark.usefixtures("forked_workers")
def test_an_open_chat_is_read_ahead_and_its_cache_can_be_cleared(
    make_app, tiny_llama, serve, visit
):
    app = make_app(model=str(tiny_llama), load=LoadOptions(device="cpu"))
    app.load_first_model().result()
    chatter = Chatter(app, stored_chat(app.store, [STORY, "So it did."], "Tides"))
    tab = visit(serve(app))

    def has_read(response):
        return response.url.endswith("/read-ahead") and chatter.id in response.request.post_data

    with tab.page.expect_response(has_read) as answer:
        tab.link("Tides").click()
    assert answer.value.json() == {"isRead": True}

    tab.open_view("Settings")
    expect(tab.page.locator("#caches-size")).to_contain_text("They take 1\u00a0MB of 10.7\u00a0GB.")
    tab.button("Clear caches").click()
    expect(tab.page.locator("#caches-size")).to_contain_text("None are saved.")
    assert app.saved_caches.size() == 0


def test_only_typing_loads_a_model_that_went_idle(app, launcher, url, visit):
    launcher.info = launcher.backends[0].info = replace(launcher.info, can_read_ahead=True)
    tab = visit(url)
    # A chart that is being made while the model is closed would start it again.
    tab.page.route("**/chart", lambda route: route.abort())

    def has_read(draft):
        return lambda response: (
            response.url.endswith("/read-ahead") and draft in response.request.post_data
        )

    with tab.page.expect_response(has_read("Left here")):
        tab.box.fill("Left here")
    app.models.slot.current.backend.close()  # as after --idle-timeout
    with tab.page.expect_response(has_read("Left here")):
        tab.page.evaluate("dispatchEvent(new Event('focus'))")
    assert not app.models.status().alive

    with tab.page.expect_response(has_read("Typed on")):
        tab.box.fill("Typed on")
    assert app.models.status().alive
