"""Reading and writing the files on the shelves."""

import base64
import io
import json

import pytest
from PIL import Image, PngImagePlugin

from modules.errors import BadInput
from modules.library import files, pictures, serialization
from modules.library.content import macros
from modules.library.content.cards import read_card
from modules.library.content.lorebooks import read_lorebook
from modules.library.content.personas import Persona, read_persona
from modules.library.content.user_library import UserLibrary

from ..importers.harness import json_of, picture


@pytest.fixture
def user_library(tmp_path):
    return UserLibrary(tmp_path / "bundled", tmp_path / "own")


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends(encoding, line_end):
    text = "Un café “crème”, s’il vous plaît.\n\n5 €\n"
    assert files.decode(text.replace("\n", line_end).encode(encoding), "a") == text


@pytest.mark.parametrize(
    ("name", "safe"),
    [("../a:b", "_a_b"), ("CON.x", "CON_.x"), ("e\u0301. ", "é"), ("a" * 99, "a" * 60), ("..", "")],
)
def test_safe_names(name, safe):
    assert files.safe_name(name) == safe


def test_a_file_over_its_limit(tmp_path):
    (path := tmp_path / "big").write_bytes(bytes(files.MEGABYTE + 1))
    with pytest.raises(BadInput, match="big is larger than the limit of 1 MB"):
        files.read_bytes(path, 1)


def test_json_that_python_could_not_store_again():
    text = r'["\ud83d\ude00", "\ud83d", NaN]'
    assert serialization.parse_json(text, "a") == ["😀", "\N{REPLACEMENT CHARACTER}", None]


@pytest.mark.parametrize("text", ['[{"a": 1}, [2]]', '{"a": 1}\n\n[2]\n', ' [ {"a": 1} , [2], ] '])
def test_json_values_come_one_by_one(text):
    assert list(serialization.json_values(text, "a")) == [{"a": 1}, [2]]


@pytest.mark.parametrize("text", ["[1 2]", "[1,", "[1", "[1] 2", "[,]"])
def test_broken_lists(text):
    with pytest.raises(BadInput, match="a, line 1"):
        list(serialization.json_values(text, "a"))


def test_yaml_values_stay_text_and_aliases_work():
    fields = serialization.parse_yaml("a: No\nb: &x [1.10]\nc: *x\nd:\ne: 'null'", "a")
    assert fields == {"a": "No", "b": ["1.10"], "c": ["1.10"], "d": None, "e": "null"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\nA: 2", "line 2: a is given twice"),
        ("a: &x [*x]", "100 levels"),
        ("a: " + "[" * 150 + "]" * 150, "100 levels"),
        ("- a", "key: value"),
        ("a: " + "b" * files.MEGABYTE, "limit of 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_yaml_that_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause):
        serialization.parse_yaml(text, "a")


@pytest.mark.parametrize("spec", ["chara_card_v2", "chara_card_v3"])
def test_a_card_survives_json_and_png(user_library, spec):
    card = read_card({**json_of("card_v2.json"), "spec": spec}, "a")
    saved = user_library.characters.save(card)
    from_png = pictures.embedded_card(user_library.characters.export_png(saved.id), "a")
    assert from_png == saved.card.exported() == card.exported()
    assert (from_png["shelf_mark"], from_png["data"]["mood"], from_png["spec"]) == (7, "wary", spec)
    assert (from_png["name"], saved.card.data.greetings[1]) == ("Zoë", "Back again?")


def test_cards_as_people_write_them():
    data = read_card({"GREETING": 42, "Tags": "a, b", "scenario": None}, "Ada.yaml").data
    assert (data.name, data.first_mes, data.tags, data.scenario) == ("Ada", "42", ["a", "b"], "")
    with pytest.raises(BadInput, match="a: description must be text"):
        read_card({"data": {"name": "A", "description": ["b"]}}, "a")


@pytest.mark.parametrize("chunk", ["add_text", "add_itxt"])
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_card_in_any_text_chunk_and_v3_first(chunk, is_packed):
    info = PngImagePlugin.PngInfo()
    for keyword in ("ccv3", "Chara"):
        text = base64.b64encode(json.dumps({"name": keyword}).encode()).decode()
        getattr(info, chunk)(keyword, text, zip=is_packed)
    Image.new("RGB", (2, 2)).save(buffer := io.BytesIO(), "PNG", pnginfo=info)
    assert pictures.embedded_card(buffer.getvalue(), "a") == {"name": "ccv3"}
    assert pictures.embedded_card(pictures.as_png(buffer.getvalue(), "a"), "a") is None


@pytest.mark.parametrize("kind", pictures.FORMATS)
def test_pictures_become_png_and_thumbnails(kind):
    data = picture(kind, (30, 50))
    png = Image.open(io.BytesIO(pictures.as_png(data, "a")))
    assert (png.format, png.size) == ("PNG", (30, 50))
    assert Image.open(io.BytesIO(pictures.thumbnail(data, "a"))).size == (320, 320)


def test_pictures_that_are_refused():
    Image.new("1", (8000, 8000)).save(huge := io.BytesIO(), "PNG")
    causes = {huge.getvalue(): "50 megapixels", picture()[:-20]: "cut short", b"no": "not a whole"}
    for data, cause in causes.items():
        with pytest.raises(BadInput, match=cause):
            pictures.as_png(data, "a")


def test_changing_the_picture_of_a_png_card_keeps_the_card(user_library):
    png = pictures.with_card(picture(), json_of("card_v1.json"), is_v3=False)
    files.write_bytes(user_library.characters.collection.own / "Piet.png", png)
    user_library.characters.set_picture("Piet", picture(colour="red"))
    assert user_library.characters.load("Piet").card.data.first_mes == "Coin first."
    assert user_library.characters.picture("Piet") == picture(colour="red")
    user_library.characters.delete("Piet")
    assert not list(user_library.characters.collection.own.iterdir())


def test_a_lorebook_is_saved_in_the_form_that_cards_embed(user_library):
    entry = {"KEY": "a, b", "content": "c", "disable": "true", "MatchWholeWords": "false", "odd": 1}
    book = read_lorebook({"name": "Moor", "entries": {"0": {**entry, "scanDepth": "3"}}}, "a")
    assert [user_library.lorebooks.save(book) for _ in range(2)] == ["Moor", "Moor (2)"]
    [stored] = user_library.lorebooks.load("moor").entries
    assert (stored.keys, stored.enabled) == (["a", "b"], False)
    assert stored.extensions == {"match_whole_words": False, "scan_depth": 3, "odd": 1}


def test_personas(user_library):
    persona = read_persona({"Name": None, "USER_BIO": "Tall.\nShy."}, "No.yaml")
    assert user_library.personas.load(user_library.personas.save(persona)) == Persona(
        name="No", description="Tall.\nShy."
    )
    assert user_library.personas.for_chat("Gone") == Persona(name="Gone")


def test_macros():
    text = "{{Char}}, <USER>{{// hidden}} {{reverse:{{user}}}} {{time}}"
    assert macros.fill(text, "Ada", "Bo") == "Ada, Bo oB {{time}}"
    assert macros.unknown_macros(text + "{{roll:x}}{{roll:d6}}") == ["{{roll:x}}", "{{time}}"]


def test_chance_depends_on_the_seed_alone():
    def picks():
        return [macros.fill("{{random:a,b}}", "", "", seed=str(seed)) for seed in range(20)]

    assert picks() == picks()
    assert set(picks()) == {"a", "b"}
