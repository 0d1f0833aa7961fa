"""The chart, the inspector and Compare, on a real model."""

import json
import re

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from ..conftest import SMOLLM, hub_model
from ..support.servers import Command

pytestmark = pytest.mark.long

QUESTION = "Write one sentence about an inn."


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    return "--api", "--model", hub_model(SMOLLM), "--user-data-dir", tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def server(flags):
    """It has been restarted since it wrote its one chat."""
    with Command(*flags) as first:
        assert first.api_url
        body = {
            "place": {},
            "text": QUESTION,
            "settings": {"sampling": {"seed": 1, "max_new_tokens": 20}},
        }
        chat = httpx.post(f"{first.page_url}/page/composer/send", json=body).json()
        httpx.get(
            f"{first.page_url}/page/chats/{chat['id']}/messages/{chat['head']}/events", timeout=60
        )
    with Command(*flags) as second:
        assert second.api_url
        yield second


def test_the_chart_follows_a_slider_in_the_chat_and_in_the_notebook(server, visit):
    tab = visit(server.page_url)
    bars = tab.page.locator("#next-token li")
    tab.choose("Preset", "Unfiltered")
    tab.box.fill(QUESTION)
    tab.shows("49,152 of 49,152 survive")
    for count in (1, 2):
        tab.page.get_by_role("slider", name="Top-k").press("ArrowRight")
        tab.shows(f"{count} of 49,152 survive")
        expect(bars.filter(has_text="✕ Top-k")).to_have_count(8 - count)

    tab.button("Notebook").click()
    tab.field("Notebook text").fill("The capital of France is")
    expect(bars.first).to_contain_text("Paris")
    bars.first.click()
    expect(tab.field("Notebook text")).to_have_value("The capital of France is Paris")
    expect(bars.first).not_to_contain_text("Paris")


@pytest.mark.parametrize("by", ["keyboard", "touch"])
def test_an_alternative_branches_the_chat_after_a_restart(server, visit, by):
    [chat] = httpx.get(f"{server.page_url}/page/chats?limit=1&kind=chat").json()
    tab = visit(f"{server.page_url}/?chat={chat['id']}", has_touch=by == "touch")
    tokens, items = tab.page.get_by_role("option"), tab.page.get_by_role("menuitem")
    tab.act(1, "Inspect the tokens")
    expect(tokens.nth(4)).to_be_visible()
    start = "".join(tokens.all_text_contents()[:2])
    if by == "touch":
        tokens.nth(2).tap()
    else:
        for key in ("Shift+Tab",) * 8:
            if not tokens.first.evaluate("token => token === document.activeElement"):
                tab.page.keyboard.press(key)
        for key in ("ArrowRight", "ArrowRight", "Enter"):
            tab.page.keyboard.press(key)
    tab.shows("Token 3 of the reply")
    found = Axe().run(tab.page, context="#shell").response["violations"]
    assert [v["id"] for v in found if v["impact"] in ("serious", "critical")] == []
    other = items.filter(has_not_text="✓").first
    piece = json.loads(other.locator(".piece").get_attribute("title"))
    other.tap() if by == "touch" else other.press("Enter")

    expect(tokens.nth(2)).to_have_text(piece)
    expect(tab.reply).to_have_attribute("data-state", "done")
    assert "".join(tokens.all_text_contents()).startswith(start + piece)
    expect(tab.bodies.last).to_contain_text(start + piece)
    details = httpx.get(f"{server.page_url}/page/chats/{chat['id']}").json()["messages"][-1][
        "details"
    ]
    assert details["cached_tokens"] == details["prompt_tokens"] - 1


def test_a_swept_parameter_changes_the_reply_and_one_seed_repeats_it(server, visit):
    tab = visit(f"{server.page_url}/?compare=new")
    tab.field("Prompt").fill(QUESTION)
    tab.page.get_by_label("Compare by").select_option("Temperature")
    for column, value in enumerate(["0", "1.8", "1.8"], start=1):
        tab.number(f"Column {column}").fill(value)
    tab.number("Tokens").fill("20")
    tab.number("Shared seed").fill("1")
    tab.button("Run").click()
    expect(tab.page.locator(".figures")).to_have_text(
        [re.compile(r"tok/s · \d+ tokens · \d+% repeated")] * 3
    )
    cold, hot, hot_again = tab.page.locator(".compared .reply").all_text_contents()
    assert cold != hot == hot_again


def test_the_api_follows_a_schema_or_a_grammar(server):
    def answer(**fields):
        body = {"messages": [{"role": "user", "content": "Name a city."}], "seed": 1, **fields}
        return httpx.post(f"{server.api_url}/chat/completions", json=body, timeout=60)

    def content(**fields):
        return answer(**fields).json()["choices"][0]["message"]["content"]

    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Rome", "Oslo"]}},
        "required": ["city"],
    }
    named = {"name": "city", "schema": {**schema, "additionalProperties": False}}
    assert json.loads(content(response_format={"type": "json_schema", "json_schema": named}))[
        "city"
    ] in ("Rome", "Oslo")
    assert isinstance(
        json.loads(content(response_format={"type": "json_object"}, temperature=0)), dict
    )
    assert content(grammar_string='root ::= "Lima" | "Bern"') in ("Lima", "Bern")
    refusal = answer(grammar_string="root ::= nothing")
    assert (refusal.status_code, refusal.json()["error"]["param"]) == (400, "grammar_string")
