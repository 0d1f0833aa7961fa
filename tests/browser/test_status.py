"""What the page says of models, downloads and servers is so."""

import pytest
from playwright.sync_api import expect

from modules.library.models import hub

from ..support.chatting import Chatter
from ..support.pretend_remote import KEY, PretendServer
from ..support.scripted import model_folder
from ..support.servers import serving

NAME = "maker/model"


@pytest.fixture
def download(app, pretend_hub):
    """A download that waits for its weights until the Hub may send them."""
    pretend_hub.may_send.clear()
    yield app.library.downloads.start(*hub.list_variants(hub.HubRef(NAME)))
    pretend_hub.may_send.set()


def test_a_download_is_announced_only_if_it_has_arrived(app, url, visit, download, pretend_hub):
    tab = visit(f"{url}/?models=all")
    expect(tab.button(f"Cancel {NAME}")).to_be_visible()
    app.library.downloads.discard(NAME)
    expect(tab.button(f"Cancel {NAME}")).to_have_count(0)
    assert tab.page.locator("#toasts").inner_text() == ""


@pytest.mark.long
@pytest.mark.parametrize(("cuts_at", "words"), [(None, "is here."), (10, "has stopped.")])
def test_a_downloads_end_is_told_on_another_page(url, visit, download, pretend_hub, cuts_at, words):
    tab = visit(f"{url}/?models=all")
    tab.open_view("New chat")
    expect(tab.box).to_be_visible()
    pretend_hub.cuts_at = cuts_at
    pretend_hub.may_send.set()
    tab.shows(f"{NAME} {words}")


@pytest.mark.long
def test_a_download_that_was_cut_off_with_the_server_is_shown_as_stopped(
    url, visit, download, pretend_hub
):
    tab = visit(f"{url}/?models=all")
    tab.page.route("**/page/downloads", lambda route: route.abort())
    expect(tab.page.locator("#download-rows")).to_contain_text("not connected")
    download.cancel()
    pretend_hub.may_send.set()
    tab.page.unroute("**/page/downloads")
    expect(tab.button(f"Resume {NAME}")).to_be_visible()
    assert tab.page.locator("#toasts").inner_text() == ""


@pytest.mark.long
def test_an_untouched_tab_notices_that_a_remote_server_has_died(make_app, serve, visit):
    with serving(PretendServer().server) as remote:
        app = make_app(remote_urls=(remote,), remote_key=KEY)
        app.load_first_model().result()
        tab = visit(f"{serve(app)}/?models=all")
        expect(tab.page.locator("#model-state")).to_contain_text("ready")
    tab.shows("its server does not answer", seconds=30)
    expect(tab.page.locator("#model-rows .tag")).to_have_text("Not answering")


def test_models_with_one_short_name_are_told_apart(app, url, visit, models_dir):
    for name in ("acme/big", "zeta/big", "acme/small"):
        model_folder(models_dir / name)
    app.models.switch("acme/big").result()
    Chatter(app).send("Hi")
    tab = visit(url)
    tab.shows("Ask acme/big anything")
    tab.link("Hi").click()
    expect(tab.go().reply).to_contain_text("acme/big")
    tab.open_view("Lab")
    tab.dropdown("Compare by").select_option(label="Model")
    options = tab.dropdown("Column 1").locator("option")
    expect(options).to_have_text(["acme/big", "small", "alpha", "beta", "zeta/big"])


@pytest.mark.long
def test_the_status_of_a_load_is_whole_at_every_width(tab, launcher):
    launcher.may_load.clear()
    tab.choose("Model", "beta")
    state = tab.page.locator("#model-state")
    expect(state).to_have_attribute("data-state", "loading")
    for width in (1280, 1180, 800, 640, 320):
        tab.page.set_viewport_size({"width": width, "height": 800})
        expect(tab.button("Sampling and prompt")).to_be_in_viewport(ratio=1)
        tab.button("Cancel").click(trial=True)
        assert state.evaluate("state => state.scrollWidth - state.clientWidth") == 0
    launcher.may_load.set()
