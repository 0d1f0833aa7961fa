"""The Lab's Teach tab, with a tiny model that really trains."""

import json

import pytest
from playwright.sync_api import expect

from modules.lab.training.job import TrainingJob
from modules.types import LoadOptions

from ..support.chatting import ME, stored_chat
from ..support.training import ANSWERS, fork_training_workers
from .lab_frames import lab_frame

pytestmark = pytest.mark.long

WORKER_MS = 120_000


def press(frame, name):
    frame.get_by_role("button", name=name, exact=True).click()


def test_a_model_learns_from_chats_and_answers_with_the_adapter(
    make_app, tiny_llama, serve, visit, monkeypatch
):
    fork_training_workers(monkeypatch)
    app = make_app(model_dirs=(tiny_llama.parent,), load=LoadOptions(threads=1, cpu_kernels=False))
    for exchange in [*ANSWERS.items(), ("<b>tag", "<i>")] * 3:
        stored_chat(app.store, exchange)
    tab = visit(f"{serve(app)}/?lab=teach")
    frame = lab_frame(tab)
    frame.get_by_label("Chats", exact=True).click()
    frame.get_by_role("option", name="All chats (12)").click()
    tab.page.keyboard.press("Escape")
    frame.get_by_role("button", name="More settings").click()
    frame.get_by_label("Epochs").fill("30")
    frame.get_by_label("Learning rate").fill("6e-3")
    press(frame, "Preview")
    expect(frame.get_by_text("12 examples with 12 replies")).to_be_visible(timeout=WORKER_MS)
    expect(frame.locator("mark").first).to_have_text("<i></s>")

    frame.get_by_label("Name of the adapter").fill("colours")
    press(frame, "Start training")
    tab.shows("The Lab is training an adapter")
    expect(frame.locator(".plot svg.marks")).to_contain_text("Validation", timeout=WORKER_MS)
    tab.page.reload()
    frame = lab_frame(tab)
    expect(frame.get_by_role("heading", name="Before and after")).to_be_visible(timeout=WORKER_MS)
    assert app.lab_runner.latest(ME, TrainingJob).error is None
    _, after, expected = frame.locator(".teach-comparison").first.locator("dd").all_inner_texts()
    assert after == expected

    press(frame, "Chat with it")
    expect(tab.page.locator("#model-state")).to_contain_text("with colours", timeout=WORKER_MS)
    tab.send("sea")
    expect(tab.reply).to_contain_text("green")
    tab.button("Lab").click()
    tab.link("Teach").click()
    press(frame, "Back to the plain model")
    expect(tab.page.locator("#model-state")).to_have_text("CPU · fp32 · ready", timeout=WORKER_MS)

    press(frame, "Delete…")
    press(frame, "Delete it")
    expect(frame.get_by_role("heading", name="Before and after")).to_be_hidden()
    assert app.library.adapters() == {}


def test_a_bad_file_is_named_by_its_line_and_chats_export(app, url, visit, tmp_path):
    stored_chat(app.store, ["Hi", "Ho"])
    (tmp_path / "bad.jsonl").write_text('{"text": "Fine"}\n{"text": <b>}', encoding="utf-8")
    tab = visit(f"{url}/?lab=teach")
    frame = lab_frame(tab)
    frame.get_by_label("A file").check()
    frame.locator("input[type=file]").first.set_input_files(tmp_path / "bad.jsonl")
    expect(frame.locator(".file-preview")).to_contain_text("bad")
    press(frame, "Preview")
    expect(frame.get_by_role("alert")).to_contain_text("bad.jsonl, line 2: this is not valid JSON")

    frame.get_by_role("button", name="Export for another trainer").click()
    with tab.page.expect_download() as download:
        press(frame, "Training set")
    assert json.loads(download.value.path().read_bytes())["messages"][1]["content"] == "Ho"

    tab.button("Settings").click()
    tab.button("Export preference pairs").click()
    tab.shows("No reply in these chats has another version.")
