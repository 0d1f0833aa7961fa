"""The Lab's Evaluate tab, on tiny models."""

import pytest
from playwright.sync_api import expect

from ..support.chatting import stored_chat
from ..support.evaluating import TEXT, InProcessLauncher, save_models
from .lab_frames import expect_table_to_fit_a_tablet, lab_frame

pytestmark = pytest.mark.long

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def launcher():
    return InProcessLauncher()


@pytest.fixture
def app(make_app, launcher, tmp_path):
    app = make_app(launcher, model_dirs=(save_models(tmp_path / "models"),), model="other")
    app.load_first_model().result()
    return app


def choose(frame, dropdown, *options):
    field = frame.get_by_label(dropdown, exact=True)
    for option in options:
        field.click()
        frame.get_by_role("option", name=option).click()
        field.blur()
        expect(frame.get_by_role("option")).to_have_count(0)  # or the next list has namesakes


def test_models_are_evaluated_inspected_exported_and_deleted(app, launcher, url, visit, tmp_path):
    stored_chat(app.store, ["Who?", f"{MARKUP} Zoë did."], "The fire")
    tab = visit(f"{url}/?lab=evaluate")
    frame = lab_frame(tab)
    start = frame.get_by_role("button", name="Evaluate", exact=True)
    start.click()
    expect(frame.get_by_role("alert")).to_have_text("Choose from 1 to 10 models.")

    choose(frame, "Models", "far", "exact", "near")
    expect(frame.get_by_label("Reference", exact=True)).to_have_value("far")
    choose(frame, "Reference", "exact")
    choose(frame, "Chats", "The fire")
    (tmp_path / "log.txt").write_text(TEXT, encoding="utf-16")
    frame.locator("input[type=file]").first.set_input_files(tmp_path / "log.txt")
    expect(frame.locator(".file-preview")).to_contain_text("log")
    launcher.held = {"near"}
    start.click()
    expect(frame.get_by_text("Still to come: near.")).to_be_visible(timeout=60_000)

    frame = lab_frame(tab.go())
    expect(frame.get_by_text("Scoring near")).to_be_visible()
    launcher.resume.set()
    expect(frame.get_by_text("near is closer to the reference than far")).to_be_visible()
    expect(frame.get_by_text("exact (reference)").last).to_be_visible()
    expect(frame.locator(".plot .mark-rule.role-mark line")).to_have_count(6)
    expect(tab.dropdown("Model")).to_have_value("other")
    expect_table_to_fit_a_tablet(tab)

    frame.locator(".disagreements button").first.press("Enter")
    sheet = tab.page.get_by_role("dialog")
    selected = sheet.get_by_role("option", selected=True)
    expect(selected).to_have_count(2)
    last_tokens = sheet.locator("[role=option]:last-child")
    last_tokens.first.click()
    expect(last_tokens.last).to_have_attribute("aria-selected", "true")
    expect(sheet.locator(".alternative", has_text="✓")).to_have_count(2)
    tab.page.keyboard.press("Escape")
    expect(frame.locator("#evaluation .vega-actions")).to_have_count(0)
    expect(frame.locator("#evaluation img")).to_have_count(0)

    file = tab.downloaded(frame.get_by_role("button", name="Export CSV").click)
    lines = file.read_text(encoding="utf-8-sig").splitlines()
    assert [line.split(",")[0] for line in lines] == ["model", "exact", "far", "near"]
    frame.get_by_role("button", name="Delete").click()
    tab.press("Delete")
    expect(frame.get_by_label("Results", exact=True)).to_be_hidden()
