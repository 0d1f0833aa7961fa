import contextlib
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from modules.ui.server import build_page

from ..support.servers import serving
from .tab import PHONE, TABLET, Tab

# The headless shell is Chromium without its own interface, which is slow to start for each tab.
BROWSER_NAMES = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "chrome",
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Not a Playwright route, which would hold up every request and turn the browser's cache off.
STAY_HOME = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
ELSEWHERE = re.compile(r"[a-z]+://(?!127\.0\.0\.1(:\d+)?/)")

expect.set_options(timeout=15_000)


# Not for the session: while Playwright runs, this thread cannot start another event loop.
@pytest.fixture(scope="package")
def browser(request):
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    if not path:
        give_up = pytest.fail if request.config.getoption("--require-browser") else pytest.skip
        give_up("No Chromium: install it (`apt install chromium`), or set CHROMIUM to its path.")
    with sync_playwright() as playwright:
        flags = [*QUIET, *STAY_HOME, "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def faults():
    """The script errors and outside requests of a test's tabs. Any one fails the test."""
    yield (seen := [])
    assert seen == []


@pytest.fixture
def visit(browser, faults):
    """Opens a tab in a browser of its own. With `by_touch`, it is a phone's or a tablet's."""
    contexts = []

    def check_host(request):
        if ELSEWHERE.match(request.url):
            faults.append(f"requested {request.url}")

    def visit(url, width=1440, height=900, is_open=True, by_touch=False, **options):
        if by_touch:
            options |= {"has_touch": True, "is_mobile": True}
        context = browser.new_context(viewport={"width": width, "height": height}, **options)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.on("request", check_host)
        context.on("weberror", lambda error: faults.append(error.error))
        contexts.append(context)
        tab = Tab(context.new_page(), by_touch)
        tab.page.goto(url)
        return tab.ready() if is_open else tab

    yield visit
    for context in contexts:
        context.close()


@pytest.fixture
def serve():
    with contextlib.ExitStack() as cleanup:
        yield lambda app: cleanup.enter_context(serving(build_page(app)))


@pytest.fixture
def url(serve, app):
    return serve(app)


@pytest.fixture
def tab(url, visit):
    return visit(url)


@pytest.fixture(params=[PHONE, TABLET], ids=["phone", "tablet"])
def touch_tab(request, url, visit):
    """Runs a test twice by touch: with both panels as drawers, and with one."""
    return visit(url, *request.param, by_touch=True)
