"""Saving cards, personas, lorebooks and presets through the page's routes, and links by name."""

import base64

import pytest
from fastapi.testclient import TestClient

from modules.importers.fields import Fields
from modules.importers.formats import preset as preset_format
from modules.importers.save import save_file
from modules.importers.sources import on_disk
from modules.library.content.presets import OutputFormat
from modules.library.serialization import read_document
from modules.store.records import ChatSettings
from modules.ui.server import build_routes

from ..support.chatting import ME, Chatter
from ..support.images import picture_bytes

SHELVES = ["characters", "personas", "lorebooks"]
TIDE = {"keys": ["tide"], "content": "The tide is low."}
GULL = {"keys": ["gull"], "content": "Gulls steal."}
REGEX = {"output_kind": "regex", "output_source": "(Yes|No)\\.\n  ?"}


@pytest.fixture
def page(app):
    return TestClient(build_routes(app), "http://localhost/page", client=("127.0.0.1", 1))


@pytest.fixture
def content(app):
    return app.content(ME)


def save(page, shelf, opened=None, as_copy=False, **fields):
    based_on = {key: opened[key] for key in ("name", "revision")} if opened else {}
    return page.post(f"/{shelf}/item", json={**based_on, "fields": fields, "as_copy": as_copy})


def fields_of(page, shelf, name):
    return page.get(f"/{shelf}/item", params={"name": name}).json()["fields"]


def refusal(response):
    error = response.json()["error"]
    return error["code"], error["param"]


@pytest.mark.parametrize("shelf", SHELVES)
def test_the_second_of_two_saves_is_refused_and_can_be_kept_as_a_copy(page, shelf):
    opened = save(page, shelf, name="Moor").json()
    save(page, shelf, opened, description="first", note="theirs").raise_for_status()
    assert refusal(save(page, shelf, opened, description="second")) == ("stale_save", "revision")

    unchecked = {**opened, "revision": None}
    copy = save(page, shelf, unchecked, as_copy=True, name="Moor", description="second").json()
    assert fields_of(page, shelf, "Moor")["description"] == "first"
    assert fields_of(page, shelf, copy["name"])["description"] == "second"
    assert "note" not in fields_of(page, shelf, copy["name"])


@pytest.mark.parametrize("shelf", SHELVES)
def test_a_save_notices_a_file_that_was_edited_or_deleted_on_disk(app, page, shelf):
    created = save(page, shelf, name="Moor").json()
    opened = save(page, shelf, created, description="mine").json()
    [path] = (app.settings.user_data / shelf).iterdir()
    path.write_bytes(path.read_bytes().replace(b"mine", b"disk"))
    assert refusal(save(page, shelf, opened, description="new")) == ("stale_save", "revision")
    path.unlink()
    assert refusal(save(page, shelf, opened, description="new")) == ("stale_save", "name")


def test_a_stale_preset_is_not_saved(page):
    opened = page.post("/preset", json={"name": "Mine", "sampling": {}}).json()
    base = {"name": "Mine", "replace": True, "revision": opened["revision"]}
    page.post("/preset", json={**base, "sampling": {"top_k": 1}}).raise_for_status()
    second = page.post("/preset", json={**base, "sampling": {"top_k": 2}})
    assert refusal(second) == ("stale_save", "revision")
    assert page.get("/preset?name=Mine").json()["sampling"]["top_k"] == 1


def test_a_chats_settings_take_only_what_a_tab_has_changed(app, page):
    base = {"preset": "Balanced", "sampling": {"top_k": 1}}
    chat = Chatter(app, settings=ChatSettings(**base)).insert("user", "Hi")

    def change(**changes):
        settings = {**base, **changes, "base": base}
        return page.post(f"/chats/{chat.id}/settings", json={"settings": settings})

    change(system_prompt="Theirs.", preset="Precise")
    chat.settings = ChatSettings(preset="Balanced", sampling={"top_k": 2}, base=base)
    chat.send("Hi")
    assert refusal(change(system_prompt="Mine.")) == ("stale_save", "system_prompt")
    expected = ChatSettings(preset="Balanced", sampling={"top_k": 2}, system_prompt="Theirs.")
    assert chat.chat.settings == expected


def test_a_copy_of_a_card_has_its_picture(app, content):
    content.save_character(None, {"name": "Ada"}, picture=picture_bytes("red"))
    copy = content.save_character("Ada", {"name": "Ada"}, as_copy=True)
    assert list(app.user_library(ME).characters.pictures()) == ["Ada", copy]


@pytest.mark.parametrize(
    ("shelf", "body"),
    [
        ("characters", {"fields": {"name": "Ada"}, "picture": base64.b64encode(b"text").decode()}),
        ("personas", {"fields": {"name": "Ada", "description": "x" * 2**20}}),
        ("lorebooks", {"fields": {"name": " "}}),
    ],
    ids=["no picture", "too large to be read again", "no name"],
)
def test_a_refused_save_writes_nothing(app, page, shelf, body):
    assert page.post(f"/{shelf}/item", json=body).status_code == 400
    assert list((app.settings.user_data / shelf).glob("*")) == []


def test_a_long_id_survives_the_rounding_of_javascript(page, content):
    content.save_lorebook(None, {"name": "Sea", "entries": [{**TIDE, "id": 2**63 + 1}]})
    content.save_lorebook("Sea", {"entries": [{**GULL, "id": 9223372036854776000}]})
    assert fields_of(page, "lorebooks", "Sea")["entries"] == [{**GULL, "id": 2**63 + 1}]


def linked_chat(app, book_name="Sea", **card):
    app.content(ME).save_lorebook(None, {"name": book_name, "entries": [TIDE]})
    fields = {"name": "Bo", "extensions": {"world": book_name, "odd": 1}, **card}
    return Chatter(app, character=app.content(ME).save_character(None, fields))


@pytest.mark.parametrize(("name", "stem"), [("Sea", "Sea"), ("Sea: lore", "Sea_ lore")])
def test_a_cards_link_follows_a_renamed_lorebook(app, page, content, name, stem):
    chat = linked_chat(app, name)
    (app.settings.user_data / "characters" / "Broken.json").write_text("{")
    assert page.get("/characters/item?name=Bo").json()["linkedBook"] == stem
    content.save_lorebook(stem, {"name": "Ocean"})
    assert fields_of(page, "characters", "Bo")["extensions"] == {"world": "Ocean", "odd": 1}
    assert TIDE["content"] in chat.prompt("The tide?").text


@pytest.mark.parametrize("own_entries", [[], [GULL], [GULL, TIDE]])
def test_a_cards_own_book_adds_to_the_linked_one_and_repeats_nothing(app, own_entries):
    chat = linked_chat(app, character_book={"scan_depth": 3, "entries": own_entries})
    prompt = chat.prompt("A gull on the tide").text
    assert prompt.count(TIDE["content"]) == 1
    assert prompt.count(GULL["content"]) == len(own_entries[:1])


def test_a_cards_copy_of_its_linked_book_wins_and_stands_in_for_it(app, content):
    edited = {**TIDE, "content": "The tide is high."}
    chat = linked_chat(app, character_book={"name": "Sea", "entries": [edited]})
    content.save_lorebook("Sea", {"name": "Ocean", "entries": [TIDE, GULL]})
    lore = chat.prompt("A gull on the tide").lore
    assert [entry.text for entry in lore] == [edited["content"], GULL["content"]]
    app.user_library(ME).lorebooks.collection.delete("Ocean")
    assert chat.prompt("The tide?").remark is None


def test_a_reply_remarks_on_each_lorebook_that_is_gone(app):
    chat = linked_chat(app)
    chat.settings = ChatSettings(lorebooks=("Moor",))
    app.user_library(ME).lorebooks.collection.delete("Sea")
    ending = chat.send("The tide?").finished[-1].details.ending
    assert ending == "The lorebook Sea is no longer here. The lorebook Moor is no longer here."


def test_a_preset_keeps_its_output_format_until_it_is_saved_without(page):
    body = {"name": "Mine", "sampling": {}, "replace": True}
    saved = page.post("/preset", json={**body, "output": REGEX}).json()
    assert saved["output"] == REGEX
    assert saved["unused_keys"] == []
    assert page.post("/preset", json=body).json()["output"]["output_kind"] == "text"


def test_an_exported_preset_is_imported_once_with_its_output_format(app, page, tmp_path):
    path = tmp_path / "Mine.yaml"
    exported = page.post("/preset/export", json={"name": "Mine", "sampling": {}, "output": REGEX})
    path.write_bytes(exported.content)
    [parsed] = preset_format.read(Fields(read_document(path, 1), on_disk(path, path.name), "Mine"))
    library = app.user_library(ME)
    assert [save_file(parsed, library)[1] for _ in range(2)] == ["added", "present"]
    assert library.presets.load("Mine").output == OutputFormat(**REGEX)


def test_a_bad_output_format_is_refused_in_a_save_and_in_a_file(app, page):
    body = {"name": "Mine", "sampling": {}, "output": {**REGEX, "output_source": "("}}
    assert "unclosed group" in page.post("/preset", json=body).text
    (app.settings.user_data / "presets").mkdir()
    (app.settings.user_data / "presets" / "Odd.yaml").write_text("output_kind: [xml]")
    assert "Odd.yaml: output_kind must be one of" in page.get("/preset?name=Odd").text
