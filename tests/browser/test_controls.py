import dataclasses

import httpx
import pytest
import yaml
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from ..conftest import long
from ..support.scripted import eventually


def test_choosing_a_model_loads_it_and_a_broken_one_costs_nothing(tab, launcher, models_dir):
    launcher.info = dataclasses.replace(
        launcher.info, notes=("MPS · fp16 failed with this model.",)
    )
    launcher.may_load.clear()
    tab.choose("Model", "beta")
    tab.shows("50% · Loading weights")
    tab.button("Cancel").click()
    expect(tab.dropdown("Model")).to_have_value("alpha")

    launcher.may_load.set()
    tab.choose("Model", "beta")
    tab.shows("MPS · fp16 failed with this model.")
    tab.shows("CPU · fp32 · ready")

    (models_dir / "alpha" / "model.safetensors").write_bytes(b"cut")
    tab.choose("Model", "alpha")
    tab.shows("alpha cannot be loaded: model.safetensors is cut short")
    expect(tab.dropdown("Model")).to_have_value("beta")
    with tab.page.expect_response("**/dismiss"):
        tab.button("Dismiss").click()
    expect(tab.go().page.get_by_text("cannot be loaded")).to_have_count(0)
    tab.send("Hi")
    expect(tab.reply).to_contain_text("beta")


@pytest.mark.long
def test_with_several_models_and_none_chosen_the_draft_is_kept(
    make_app, launcher, models_dir, serve, visit
):
    tab = visit(serve(make_app(launcher, model_dirs=(models_dir,))))
    tab.submit("Anyone there?")
    tab.shows("Choose a model first")
    expect(tab.box).to_have_value("Anyone there?")


@pytest.mark.long
def test_looking_into_the_model_list_downloads_nothing(
    make_app, launcher, serve, visit, monkeypatch
):
    app, asked = make_app(launcher), []
    monkeypatch.setattr(app.models, "switch", asked.append)
    tab = visit(serve(app))
    tab.dropdown("Model").click()
    expect(tab.page.get_by_role("option")).to_have_count(1)
    tab.box.click()
    tab.choose("Preset", "Precise")
    expect(tab.number("Temperature")).to_have_value("0.2")
    assert asked == []


def test_presets_and_sliders_reach_the_model_and_save_as_yaml(tab, launcher, app):
    expect(tab.dropdown("Preset")).to_have_value("Balanced")
    tab.choose("Preset", "Precise")
    expect(tab.number("Temperature")).to_have_value("0.2")
    tab.page.get_by_role("slider", name="Temperature").press("ArrowRight")
    tab.number("Top-k").fill("12")
    tab.number("Seed").fill("5")
    tab.shows("Changed for this chat")
    tab.send("Hi")
    tuned = {"temperature": 0.21, "top_p": 0.9, "top_k": 12, "seed": 5}
    assert launcher.requests[-1].sampling.changes() == tuned

    tab.button("Save preset").click()
    tab.page.get_by_role("textbox", name="Name").fill("Precise")
    tab.button("Save").click()
    tab.shows("Precise comes with Inglenook")
    tab.page.get_by_role("textbox", name="Name").fill("Mine")
    tab.page.keyboard.press("Enter")
    expect(tab.dropdown("Preset")).to_have_value("Mine")
    saved = app.settings.user_data / "presets" / "Mine.yaml"
    assert yaml.safe_load(saved.read_text(encoding="utf-8")) == tuned


@pytest.mark.long
def test_a_typed_number_is_sent_as_the_control_shows_it(tab, launcher):
    tab.number("Temperature").fill("-3")
    tab.number("Length").fill("9000")
    tab.number("Top-k").fill("300")
    tab.number("Top-p").fill("")
    tab.send("Hi")
    expect(tab.number("Top-p")).to_have_value("0.9")
    used = launcher.requests[-1].sampling
    expect(tab.number("Temperature")).to_have_value(f"{used.temperature:g}")
    expect(tab.number("Top-k")).to_have_value("300")
    expect(tab.number("Length")).to_have_value("9000")
    assert (used.top_k, used.top_p) == (300, 0.9)


@pytest.mark.long
def test_each_chat_keeps_its_settings(tab, url):
    tab.send("First")
    tab.number("Top-k").fill("7")
    chat = tab.page.url.replace("/?chat=", "/page/chats/")
    tab.button("New chat").click()
    tab.choose("Preset", "Creative")
    expect(tab.number("Top-k")).to_have_value("0")
    eventually(lambda: httpx.get(chat).json()["settings"]["sampling"].get("top_k") == 7)
    tab.page.get_by_role("link", name="First").click()
    expect(tab.number("Top-k")).to_have_value("7")
    expect(tab.dropdown("Preset")).to_have_value("Balanced")
    tab.button("Reset").click()
    expect(tab.number("Top-k")).to_have_value("0")


@pytest.mark.long
def test_odd_files_are_explained_where_they_are_chosen(app, url, visit):
    for name, content in [
        ("presets/Broken.yaml", "top_k: [\n"),
        ("presets/Foreign.yaml", "temperature: 4\nnum_beams: 4\n"),
        ("characters/Mute.yaml", "colour: blue\n"),
    ]:
        (app.settings.user_data / name).parent.mkdir(exist_ok=True)
        (app.settings.user_data / name).write_text(content, encoding="utf-8")
    tab = visit(url)
    tab.choose("Preset", "Broken")
    tab.shows("Broken.yaml, line 2")
    expect(tab.dropdown("Preset")).to_have_value("Balanced")
    tab.choose("Preset", "Foreign")
    tab.shows("These keys have no effect: num_beams.")
    expect(tab.number("Temperature")).to_have_value("4")
    tab.choose("Character", "Mute")
    tab.shows("Mute.yaml has no name, greeting or description")
    expect(tab.dropdown("Character")).to_have_value("No character")


@pytest.mark.long
def test_a_character_greets_and_belongs_to_its_chat(tab, launcher):
    tab.choose("Character", "Maud")
    expect(tab.reply).to_contain_text("hooks the kettle")
    tab.choose("Character", "Quill")
    expect(tab.bodies).to_contain_text(["Paste a draft"])
    expect(tab.go().dropdown("Character")).to_have_value("Quill")
    tab.send("Hi")
    assert launcher.last_prompt.startswith("[system]You are Quill")
    expect(tab.go().dropdown("Character")).to_have_value("Quill")
    expect(tab.bodies).to_contain_text(["Paste a draft", "Hi", "Hello"])


def test_on_a_phone_the_panels_start_folded_and_nothing_overflows(url, visit, launcher):
    launcher.script = ["```\n" + "wide " * 99 + "\n```\n\n" + "x" * 200]
    tab = visit(url, 390, 844, by_touch=True)
    expect(tab.button("New chat")).to_be_hidden()
    expect(tab.dropdown("Preset")).to_be_hidden()
    tab.send("Hi")
    for control in (
        tab.dropdown("Model"),
        tab.button("Sampling and prompt"),
        tab.button("Send"),
        tab.bodies.last,
    ):
        expect(control).to_be_in_viewport(ratio=1)
    tab.button("Sampling and prompt").click()
    tab.choose("Preset", "Creative")
    tab.button("Close the settings").click()
    tab.button("Chat list").click()
    tab.button("New chat").click()
    expect(tab.button("New chat")).to_be_hidden()


@pytest.mark.parametrize("scheme", ["light", long("dark")])
def test_axe_finds_nothing_serious(url, visit, launcher, scheme):
    launcher.script = [
        "[A link](https://example.org)\n\n```python\ndef f(): return 'a', 1  # b\n```"
    ]
    tab = visit(url, color_scheme=scheme)
    tab.send("Hi")
    tab.submit("x" * 3000)
    tab.shows("too long")
    violations = Axe().run(tab.page, context="#shell").response["violations"]
    serious = [v for v in violations if v["impact"] in ("serious", "critical")]
    assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == []


def test_gradio_takes_no_uploads_and_serves_no_files(url):
    assert httpx.post(f"{url}/gradio_api/upload", files={"files": b"x"}).status_code == 404
    assert httpx.get(f"{url}/gradio_api/file={url}/config").status_code == 404


@pytest.mark.long
def test_dropdowns_work_from_the_keyboard(tab):
    tab.dropdown("Preset").focus()
    tab.page.keyboard.type("Crea")
    tab.page.keyboard.press("ArrowDown")
    tab.page.keyboard.press("Enter")
    expect(tab.number("Temperature")).to_have_value("1.1")
    tab.dropdown("Preset").fill("Precise")
    tab.page.keyboard.press("Enter")
    expect(tab.number("Temperature")).to_have_value("0.2")
    tab.dropdown("Model").fill("beta")
    tab.page.keyboard.press("Tab")
    tab.send("Hi")
    expect(tab.reply).to_contain_text(tab.dropdown("Model").input_value())
