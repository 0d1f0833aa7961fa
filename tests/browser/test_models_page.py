"""The Models page, and images in the composer."""

import dataclasses
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from modules.library.models.fit_estimate import FreeMemory

from ..support.gguf_making import small_gguf
from ..support.images import BLUE, RED

PASTE = """async (box, url) => {
  const clipboardData = new DataTransfer();
  const blob = await (await fetch(url)).blob();
  clipboardData.items.add(new File([blob], "a.png", blob));
  box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
}"""


@pytest.mark.long
def test_a_model_is_downloaded_set_up_loaded_and_deleted(tab, app, launcher, pretend_hub, tmp_path):
    for label in ("Q4_K_M", "Q8_0"):
        small_gguf(pretend_hub.root / "maker" / "files" / f"m-{label}.gguf")
    small_gguf(tmp_path / "data" / "loras" / "style.gguf")
    name = "maker/files/m-Q8_0.gguf"
    tab.button("Models").click()
    tab.field("Hugging Face id").fill("maker/missing")
    tab.button("Look up").click()
    tab.shows("has no such model")
    tab.field("Hugging Face id").fill("https://huggingface.co/maker/files")
    tab.button("Look up").click()
    expect(tab.page.get_by_role("radio", name="Q4_K_M")).to_be_checked()
    tab.page.get_by_role("radio", name="Q8_0").check()
    pretend_hub.cuts_at = 100
    tab.button("Download").click()
    tab.shows("arrived with 100 of")
    pretend_hub.cuts_at = None
    tab.go().button(f"Resume {name}").click()

    tab.menu(f"Options for “{name}”", "Settings")
    tab.number("Context").fill("512")
    tab.page.get_by_role("checkbox", name="style.gguf").check()
    tab.shows("for a context of 512 tokens")
    found = Axe().run(tab.page, "#shell").response["violations"]
    assert [each["id"] for each in found if each["impact"] in ("serious", "critical")] == []
    tab.button("Save").click()
    tab.shows("with style.gguf")
    tab.button(f"Load {name}").click()
    tab.button(f"Unload {name}").click()
    tab.shows("not loaded")
    assert (launcher.options[-1].context_length, len(launcher.options[-1].loras)) == (512, 1)

    tab.menu(f"Options for “{name}”", "Delete")
    tab.button("Delete").click()
    expect(tab.button(f"Load {name}")).to_have_count(0)
    assert list(app.library.installed()) == ["alpha", "beta"]


@pytest.mark.long
def test_the_page_says_which_engine_runs_a_model_and_why(tab, models_dir, smollm_gguf):
    shutil.copy(smollm_gguf, models_dir / "smol.gguf")
    small_gguf(models_dir / "granite.gguf", "granite")
    tab.button("Models").click()
    tab.menu("Options for “granite.gguf”", "Settings")
    tab.shows("It runs on llama.cpp, because Inglenook's engine does not know its architecture")
    tab.dropdown("Loader").select_option(label="Inglenook's engine")
    tab.shows("It cannot be loaded")
    tab.button("Cancel").click()

    tab.menu("Options for “smol.gguf”", "Settings")
    tab.dropdown("Loader").select_option(label="llama.cpp")
    tab.dropdown("Draft model").select_option(label="granite.gguf")
    tab.button("Save").click()
    tab.button("Load smol.gguf").click()
    tab.button("on llama.cpp").click()
    tab.shows("It runs on llama.cpp, because you chose it.")
    tab.shows("The draft model granite.gguf is not used")


@pytest.mark.long
def test_one_that_does_not_fit_can_be_tried_anyway(tab, app, monkeypatch):
    monkeypatch.setattr(FreeMemory, "now", lambda: FreeMemory(10**8))
    tab.button("Models").click()
    tab.shows("Does not fit")
    tab.choose("Model", "beta")
    tab.shows("beta needs about 545 MB")
    tab.button("Try anyway").click()
    expect(tab.button("Unload beta")).to_be_visible()


@pytest.mark.long
def test_images_are_attached_or_pasted_and_survive_a_reload(tab, launcher):
    tab.box.evaluate(PASTE, RED.url)
    tab.shows("cannot see images")
    launcher.backends[0].info = dataclasses.replace(
        launcher.info, supports_vision=True, image_placeholder="<eye>"
    )
    with tab.go().page.expect_file_chooser() as chooser:
        tab.button("Attach").click()
    files = {"red.png": RED.data, "broken.png": RED.data[:40]}
    chooser.value.set_files(
        [{"name": n, "mimeType": "image/png", "buffer": b} for n, b in files.items()]
    )
    tab.shows("broken.png is not a whole")
    tab.box.evaluate(PASTE, BLUE.url)
    expect(tab.button("Remove image 2")).to_be_visible()
    tab.go().send("What are these?")
    assert launcher.requests[-1].prompt_input.images == (RED, BLUE)
    expect(tab.button("Remove image 1")).to_have_count(0)
    expect(tab.go().page.get_by_alt_text("Attached image 2")).to_have_js_property(
        "naturalWidth", 96
    )
