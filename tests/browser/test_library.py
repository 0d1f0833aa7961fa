"""Characters, personas, lorebooks and the drop zone."""

import io
import json
import re
from pathlib import Path

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect

from modules.library.pictures import embedded_card

from ..support.chatting import HELLO

FILES = Path(__file__).parents[1] / "importers" / "files"
CARD = {
    "spec": "chara_card_v2",
    "data": {
        "name": "Ada <b>",
        "first_mes": "<img src=x onerror=boom()> Hello, {{user}}.",
        "alternate_greetings": ["You again?"],
        "character_book": {"entries": [{"keys": ["engine"], "content": "Brass.", "odd": 1}]},
        "unheard_of": {"serial": 2**63 + 1},
    },
}


def picture():
    Image.new("RGB", (40, 60), "teal").save(data := io.BytesIO(), "JPEG")
    return {"name": "face.jpg", "mimeType": "image/jpeg", "buffer": data.getvalue()}


@pytest.fixture
def with_ada(app):
    (app.settings.user_data / "characters").mkdir()
    (app.settings.user_data / "characters" / "Ada.json").write_text(json.dumps(CARD), "utf-8")


@pytest.mark.long
def test_a_character_is_made_with_a_picture_and_talked_to(tab, launcher):
    tab.button("Characters").click()
    tab.link("New character").click()
    tab.field("Name").fill("Bram")
    tab.field("Description").fill("{{char}} mends boats.")
    tab.go().shows("unsaved changes are still here")
    tab.field("Greeting").fill("Ahoy.")
    tab.page.get_by_label("Choose a picture").set_input_files(picture())
    tab.button("Save").click()

    tab.link("Bram Bram mends boats.").click()
    tab.send("Hi")
    expect(tab.bodies).to_have_text(["Ahoy.", "Hi", HELLO])
    expect(tab.reply.locator("img")).to_have_js_property("naturalWidth", 320)
    assert "Bram mends boats." in launcher.last_prompt


@pytest.mark.long
def test_a_persona_greetings_and_lore(with_ada, tab, launcher):
    tab.button("Characters").click()
    tab.link("Personas").click()
    tab.link("New persona").click()
    tab.field("Name").fill("Bo")
    tab.button("Save").click()
    tab.link("Lorebooks").click()
    tab.link("New lorebook").click()
    tab.field("Name").fill("Mills")
    tab.button("Add an entry").click()
    tab.field("Keys Separate").fill("mill, /whe{2,}l/")
    tab.field("Text").fill("It turns.")
    tab.button("Save").click()
    expect(tab.link("Mills mill, /whe{2,}l/")).to_be_visible()

    tab.button("New chat").click()
    tab.choose("Character", "Ada")
    tab.button("Prompt").click()
    tab.choose("Persona", "Bo")
    expect(tab.bodies).to_have_text(["<img src=x onerror=boom()> Hello, Bo."])
    tab.page.get_by_role("checkbox", name="Mills").check()
    tab.button("Next version").click()
    tab.send("The engine has a wheel.")
    assert "Brass.\n\nIt turns.\n[assistant]You again?" in launcher.last_prompt
    tab.button("View the prompt").click()
    expect(tab.page.locator(".lore li")).to_contain_text(["found “engine”", "Mills"])
    tab.page.keyboard.press("Escape")
    tab.button("Previous version").click()
    expect(tab.bodies).to_contain_text(["Hello, Bo."])


@pytest.mark.long
def test_a_greeting_can_be_edited_before_the_chat_has_begun(tab):
    tab.choose("Character", "Maud")
    tab.act(0, "Edit")
    tab.field("Edited text").fill("What now?")
    tab.field("Edited text").press("Enter")
    expect(tab.reply).to_contain_text("2/2")
    expect(tab.go().bodies).to_have_text(["What now?"])


@pytest.mark.long
def test_an_edited_card_exports_with_its_unknown_fields_and_can_be_deleted(with_ada, tab):
    tab.button("Characters").click()
    tab.link("Edit Ada").click()
    tab.page.get_by_text("Lorebook (1)").click()
    tab.page.get_by_text("engine").click()
    tab.field("Text").fill("Steel.")
    png = tab.downloaded(lambda: tab.menu("More actions", "Save and export as PNG"))
    data = embedded_card(png.read_bytes(), png.name)["data"]
    [entry] = data["character_book"]["entries"]
    assert (data["unheard_of"], entry["odd"], entry["content"]) == (
        {"serial": 2**63 + 1},
        1,
        "Steel.",
    )
    tab.menu("More actions", "Delete")
    tab.button("Delete").click()
    expect(tab.link("Edit Maud")).to_be_visible()
    expect(tab.link("Edit Ada")).to_have_count(0)


def test_dropped_files_are_imported_once_and_a_broken_one_is_named(tab):
    files = {"Ada.json": json.dumps(CARD), "Broken.json": "{\n["}
    files["conversations.json"] = (FILES / "claude.json").read_text("utf-8")
    drop = """files => {
        const dataTransfer = new DataTransfer();
        for (const [name, text] of Object.entries(files))
            dataTransfer.items.add(new File([text], name));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    tab.page.evaluate(drop, files)
    tab.shows(re.compile(r"Imported 1 character and \d chats?\. 1 file could not be imported"))
    tab.shows("Broken.json, line 2")
    tab.page.evaluate(drop, files)
    tab.shows("Nothing new was imported")
    tab.page.get_by_role("dialog").get_by_role("link").last.click()
    expect(tab.reply).to_be_visible()
    expect(tab.dropdown("Preset")).to_have_value("Balanced")


@pytest.mark.long
def test_a_textgen_folder_is_imported_without_uploading_its_models(tab, tmp_path):
    for name, text in [
        ("characters/Zoë.yaml", "greeting: Hi"),
        ("presets/Warm.yaml", "temperature: 1.3"),
        ("models/big/config.json", "{"),
    ]:
        (path := tmp_path / "textgen" / "user_data" / name).parent.mkdir(parents=True)
        path.write_text(text, "utf-8")
    tab.button("Import").click()
    tab.page.get_by_label("Choose a folder").set_input_files(tmp_path / "textgen")
    expect(tab.page.locator(".summary")).to_have_text("Imported 1 character and 1 preset.")
    tab.button("Close").click()
    tab.choose("Preset", "Warm")
    tab.choose("Character", "Zoë")
    expect(tab.bodies).to_have_text(["Hi"])


def test_an_uploads_name_cannot_lead_out_of_its_folder(url, tmp_path):
    target = tmp_path / "escaped.yaml"
    for name in (str(target), "../" * 9 + str(target)):
        httpx.post(f"{url}/page/import", files={"files": (name, b"top_k: 3")}).raise_for_status()
    assert not target.exists()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.long
def test_axe_finds_nothing_serious_in_any_view(with_ada, url, visit, scheme):
    tab, serious = visit(f"{url}/?character=Ada", color_scheme=scheme), []
    tab.send("The engine?")
    for step, sign in [
        (tab.button("Prompt").click, "System prompt"),
        (tab.button("View the prompt").click, "The next prompt"),
        (tab.button("Close").click, "System prompt"),
        (tab.button("More ways to write").click, "Let the model speak"),
        (tab.button("Lab").click, "Compare by"),
        (tab.button("Sampler order").click, "from the top down"),
        (tab.button("Notebook").click, "New notebook"),
        (tab.button("Characters").click, "Maud"),
        (tab.link("Edit Ada").click, "Alternate greetings"),
        (tab.button("Import").click, "Drop files"),
    ]:
        step()
        tab.shows(sign)
        found = Axe().run(tab.page, context="#shell").response["violations"]
        serious += [
            (v["id"], v["nodes"][0]["html"])
            for v in found
            if v["impact"] in ("serious", "critical")
        ]
    assert serious == []
