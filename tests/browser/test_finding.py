"""Finding a model: from a search, or from the first run's suggestion, to a reply."""

import dataclasses
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from modules.generation.models import hardware
from modules.library.models.fit_estimate import FreeMemory

from ..support.gguf_making import small_gguf
from ..support.pretend_catalogue import TOOL_TEMPLATE

LLAMA = "packer/Llama-3.2-3B-Instruct-GGUF"
SPEED = r"[\d.,]+\stokens a second"


def publish_llama(hub, weights=None):
    """Publishes two quantisations, of which Q8_0 may be real weights."""
    files = [small_gguf(hub.root / LLAMA / f"llama-{label}.gguf") for label in ("Q4_K_M", "Q8_0")]
    if weights:
        files[1].unlink()
        files[1].symlink_to(weights)
    gguf = {"total": 3_210_000_000, "context_length": 131_072, "chat_template": TOOL_TEMPLATE}
    names = [file.name for file in files]
    hub.catalogue.add(LLAMA, names, ["license:llama3.2"], gguf=gguf, downloads=250_000)
    hub.catalogue.add("packer/Llama-3.2-1B-Instruct-GGUF", downloads=900_000)


def search(tab, words):
    tab.field("Hugging Face id").fill(words)
    tab.button("Search").click()


def use_computer(monkeypatch, memory):
    monkeypatch.setattr(FreeMemory, "now", lambda: memory)
    monkeypatch.setattr(hardware, "llama_cpp_gpus", lambda: ("CUDA0",) if memory.vram else ())


def assert_accessible(tab):
    found = Axe().run(tab.page, "#shell").response["violations"]
    assert [each["id"] for each in found if each["impact"] in ("serious", "critical")] == []


def test_from_a_search_to_a_reply(tab, launcher, pretend_hub, monkeypatch):
    use_computer(monkeypatch, FreeMemory(8 * 10**9))
    publish_llama(pretend_hub)
    tab.button("Models").click()
    search(tab, "llama3.2:3b")
    results = tab.page.get_by_role("list", name="Search results").get_by_role("listitem")
    expect(results).to_have_count(1)
    expect(results).to_contain_text("A chat model. It reads 131,072 tokens.")
    expect(results).to_contain_text(
        "3.2B parameters · about 2.0 GB in 4 bits · llama3.2 · 250K downloads a month · calls tools"
    )
    tab.button(f"Choose {LLAMA}").click()
    outlook = re.compile(rf"Q4_K_M.*Fits.*About {SPEED} · [\d.]+\ss for a page of prompt")
    expect(tab.page.get_by_role("radio", name=outlook)).to_be_checked()
    tab.button("Download").click()

    name = f"{LLAMA}/llama-Q4_K_M.gguf"
    launcher.info = dataclasses.replace(launcher.info, generation_config={"temperature": 0.6})
    tab.button(f"Load {name}").click()
    expect(tab.button(f"Unload {name}")).to_be_visible()
    tab.button("New chat").click()
    expect(tab.dropdown("Preset")).to_have_value("Model default")
    tab.send("Hi")
    expect(tab.bodies.last).to_have_text("Hello there, friend.")
    assert launcher.requests[-1].sampling.temperature == 0.6


@pytest.mark.long
def test_a_model_that_was_found_really_replies_and_is_timed(
    make_app, serve, visit, pretend_hub, smollm_gguf
):
    publish_llama(pretend_hub, smollm_gguf)
    tab = visit(serve(make_app()))
    tab.link("Find another model").click()
    search(tab, "llama3.2:3b-instruct-q8_0")
    tab.button(f"Choose {LLAMA}").click()
    expect(tab.page.get_by_role("radio", name="Q8_0")).to_be_checked()
    assert_accessible(tab)
    tab.button("Download").click()
    tab.button(f"Load {LLAMA}/llama-Q8_0.gguf").click()
    tab.button("New chat").click()
    tab.choose("Preset", "Deterministic")
    expect(tab.number("Temperature")).to_have_value("0")
    tab.number("Length").fill("40")
    tab.send("What is the capital of France? Then describe it at length.", seconds=300)
    expect(tab.bodies.last).to_contain_text("Paris")
    tab.button("Models").click()
    tab.shows(re.compile(f"Timed at {SPEED}"))


@pytest.mark.long
def test_a_search_that_fails_or_finds_nothing_says_so(tab, pretend_hub):
    publish_llama(pretend_hub)
    tab.button("Models").click()
    pretend_hub.catalogue.status = 429
    search(tab, "llama")
    tab.shows("too many requests")
    expect(tab.field("Hugging Face id")).to_have_value("llama")
    pretend_hub.catalogue.status = None
    search(tab, "heron")
    tab.shows("No chat model has “heron” in its name")
    search(tab, "llama")
    expect(tab.button(f"Choose {LLAMA}")).to_be_visible()
    assert_accessible(tab)
    tab.field("Hugging Face id").fill("")
    tab.shows("Best for this computer")


@pytest.mark.long
def test_the_first_run_offers_the_best_model_for_this_computer(
    make_app, launcher, serve, visit, pretend_hub, monkeypatch
):
    use_computer(monkeypatch, FreeMemory(3 * 10**9, vram=24 * 10**9))
    for label in ("Q4_K_S", "UD-Q4_K_M"):
        small_gguf(pretend_hub.root / "unsloth/Qwen3.8-27B-GGUF" / f"Qwen3.8-27B-{label}.gguf")
    app = make_app(launcher)
    tab = visit(serve(app))
    tab.shows("Your first message downloads HuggingFaceTB/SmolLM2-360M-Instruct")
    tab.shows("Speed on the GPU not known until")
    assert_accessible(tab)
    pretend_hub.is_gated = True
    tab.button("Download and use Qwen3.8 27B").click()
    tab.shows("it is gated")
    pretend_hub.is_gated = False
    tab.button("Download and use Qwen3.8 27B").click()
    expect(tab.dropdown("Preset")).to_have_value("Model default")
    tab.send("Hi")
    assert app.models.status().name == "unsloth/Qwen3.8-27B-GGUF/Qwen3.8-27B-UD-Q4_K_M.gguf"
    assert launcher.requests[-1].sampling.top_k == 20


@pytest.mark.long
def test_each_model_remembers_its_preset_in_any_browser(tab, launcher, url, visit):
    plain = launcher.info
    tab.choose("Preset", "Precise")
    expect(tab.number("Temperature")).to_have_value("0.2")
    tab.send("Hi")
    launcher.info = dataclasses.replace(plain, generation_config={"temperature": 0.6})
    tab.choose("Model", "beta")
    expect(tab.number("Temperature")).to_have_value("0.6")
    launcher.info = plain
    tab.choose("Model", "alpha")
    expect(tab.dropdown("Preset")).to_have_value("Precise")
    expect(visit(url).dropdown("Preset")).to_have_value("Precise")


@pytest.mark.long
def test_a_switch_keeps_tuned_values_and_drops_another_makers(tab, launcher):
    plain = launcher.info
    tuned_by_maker = dataclasses.replace(plain, generation_config={"temperature": 0.6})
    launcher.info = tuned_by_maker
    tab.choose("Model", "beta")
    expect(tab.dropdown("Preset")).to_have_value("Model default")
    launcher.info = plain
    tab.choose("Model", "alpha")
    expect(tab.dropdown("Preset")).to_have_value("Balanced")
    tab.number("Top-k").fill("7")
    launcher.info = tuned_by_maker
    tab.choose("Model", "beta")
    tab.shows("Ask beta anything. What you write")
    tab.send("Hi")
    assert launcher.requests[-1].sampling.top_k == 7
    assert launcher.requests[-1].sampling.temperature == 0.7


@pytest.mark.long
def test_a_stored_chat_takes_the_loaded_models_default(tab, launcher):
    plain = launcher.info
    launcher.info = dataclasses.replace(plain, generation_config={"temperature": 0.6})
    tab.choose("Model", "beta")
    expect(tab.dropdown("Preset")).to_have_value("Model default")
    tab.send("Hi")
    tab.button("New chat").click()
    launcher.info = dataclasses.replace(plain, generation_config={"temperature": 0.3})
    tab.choose("Model", "alpha")
    expect(tab.number("Temperature")).to_have_value("0.3")
    waiting = []
    tab.page.route("**/page/preset?*", lambda route: waiting.append(route), times=1)
    tab.page.go_back()
    tab.run_handlers_until(lambda: waiting)
    expect(tab.number("Temperature")).to_have_value("0.6")
    # A message that is sent before the model's default has arrived waits for it.
    tab.submit("Again")
    waiting[0].continue_()
    expect(tab.replies.nth(1)).to_have_attribute("data-state", "done")
    expect(tab.number("Temperature")).to_have_value("0.3")
    assert launcher.requests[-1].sampling.temperature == 0.3


@pytest.mark.long
def test_someone_elses_switch_leaves_a_chats_preset_alone(tab, app, launcher):
    tab.choose("Preset", "Precise")
    tab.send("Hi")
    launcher.info = dataclasses.replace(launcher.info, generation_config={"temperature": 0.6})
    app.models.switch("beta").result()
    tab.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(tab.dropdown("Model")).to_have_value("beta")
    tab.send("Again")
    assert launcher.requests[-1].sampling.temperature == 0.2


@pytest.mark.long
def test_a_double_click_does_not_reach_the_button_behind_a_sheet(tab, pretend_hub):
    publish_llama(pretend_hub)
    tab.button("Models").click()
    search(tab, "llama3.2:3b")
    choose = tab.button(f"Choose {LLAMA}")
    choose.click()
    expect(tab.page.get_by_role("radio", name="Q4_K_M")).to_be_checked()
    box = choose.bounding_box()
    # The first click lands beside the sheet, and closes it.
    tab.page.mouse.dblclick(box["x"] + box["width"] - 2, box["y"] + 5)
    expect(tab.page.locator("#sheet")).to_be_hidden()
    assert choose.get_attribute("aria-busy") is None
