import pytest

from modules.importing.folders import EXPORT_NOTE, SILLYTAVERN_NOTE, TEXTGEN_NOTE

from .desk import json_of, picture, text_of, zipped

TEXTGEN = {
    "characters/Clocks.yaml": text_of("textgen_character.yaml"),
    "characters/Clocks.png": picture(),
    "instruction-templates/Short.yaml": text_of("turn_template.yaml"),
    "logs/chat/Clocks/20240605-15-07-00.json": text_of("textgen_history.json"),
    "logs/instruct/Sums.json": {"internal": [["1+1", "2"]], "visible": []},
    "logs/notebook/Gate.txt": text_of("notebook.txt"),
    "logs/notebook/Blank.txt": "",
    "presets/Neutral.yaml": "{}\n",
    "users/Me.yaml": text_of("persona.yaml"),
    "settings.yaml": "dark_theme: true",
    "CMD_FLAGS.txt": "--listen",
    "grammars/json.txt": "root ::= x",
    "models/tiny/config.json": {},
}


@pytest.mark.parametrize("prefix", ["", "user_data/"])
@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_whole_textgen_folder(desk, prefix, is_zipped):
    files = {f"webui/{prefix}{name}": content for name, content in TEXTGEN.items()}
    files |= {"webui/requirements.txt": "torch", "webui/docs/logo.png": picture()}
    for name, content in ({"webui.zip": zipped(files)} if is_zipped else files).items():
        desk.write(name, content)
    items = desk.take(*desk.inbox.iterdir())
    assert [(item.kind, item.name) for item in items] == [
        ("character", "Renée"),
        ("template", "Short"),
        ("chat", "Is 2 < 3?"),
        ("chat", "Sums"),
        ("notebook", "Gate"),
        ("preset", "Neutral"),
        ("persona", "Inès"),
    ]
    assert TEXTGEN_NOTE in items[0].notes
    assert desk.shelves.characters.picture("Renée") == picture()
    assert desk.chat(items[2]).character.id == "Renée"
    assert desk.chat(items[3]).settings.mode == "instruct"
    assert {item.outcome for item in desk.take(desk.inbox)} == {"present"}


def test_a_sillytavern_folder(desk):
    desk.write("characters/Bees.json", text_of("card_v2.json"))
    desk.write("chats/Bees/a.jsonl", text_of("sillytavern_chat.jsonl"))
    desk.write("worlds/Moor.json", text_of("world_info.json"))
    desk.write("settings.json", {"power_user": {}})
    character, chat, lorebook = desk.take(desk.inbox)
    assert SILLYTAVERN_NOTE in character.notes
    assert (desk.chat(chat).character.id, lorebook.name) == ("Zoë", "Moor")


def test_chatgpts_zip_in_parts_with_pictures(desk):
    [chat] = json_of("chatgpt.json")
    export = {
        "conversations-000.json": [chat],
        "conversations-001.json": [{**chat, "conversation_id": "2", "title": "Second"}],
        "user.json": {"email": "a@example.org"},
        "dalle-generations/a.webp": picture("WEBP"),
    }
    first, second = desk.take(desk.write("export.zip", zipped(export)))
    assert (first.name, second.name, first.notes[-1]) == ("Tower", "Second", EXPORT_NOTE)


def test_any_other_folder_reports_what_it_did_not_read(desk):
    desk.write("Mes fiches é/Piet.JSON", text_of("card_v1.json"))
    desk.write("broken.yaml", "a: [")
    desk.write("notes.md", "Hello")
    desk.write("._Piet.json", b"\0\5")
    desk.write("venv/a.json", "{}")
    (desk.inbox / "loop").symlink_to(desk.inbox)
    character, broken = desk.take(desk.inbox)
    assert (character.name, character.notes) == ("Piet", ("Not read in in: notes.md.",))
    assert (broken.kind, broken.name) == ("refused", "in/broken.yaml")
