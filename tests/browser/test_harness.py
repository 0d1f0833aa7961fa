"""What the other browser tests rely on."""

import pytest
from playwright.sync_api import Error, expect

from ..support.scripted import eventually


def test_a_request_reaches_the_server_while_the_test_waits_for_it(app, tab, launcher):
    tab.box.fill("Hello")
    tab.button("Send").evaluate("button => void setTimeout(() => button.click(), 300)")
    eventually(lambda: launcher.requests)
    assert launcher.last_prompt.endswith("[user]Hello\n[assistant] ")


def test_a_request_to_another_host_is_a_fault(url, tab, faults):
    elsewhere = url.replace("127.0.0.1", "localhost").rstrip("/") + "/"
    tab.page.evaluate("address => void open(address)", elsewhere)
    tab.run_handlers_until(lambda: faults)
    assert faults == [f"requested {elsewhere}"]
    faults.clear()


def test_another_host_is_out_of_reach(url, visit, faults):
    with pytest.raises(Error, match="ERR_NAME_NOT_RESOLVED"):
        visit(url.replace("127.0.0.1", "localhost"))
    faults.clear()


@pytest.mark.long
def test_a_touch_tab_has_no_mouse_and_shares_its_storage_with_another_tab(touch_tab):
    touch_tab.page.evaluate("() => void (onpointerdown = (e) => (localStorage.by = e.pointerType))")
    touch_tab.send("Hello")
    other = touch_tab.another_tab()
    assert other.page.evaluate("localStorage.by") == "touch"
    assert other.page.evaluate("matchMedia('(hover: none) and (pointer: coarse)').matches")
    other.open_view("New chat")
    expect(other.bodies).to_have_count(0)
