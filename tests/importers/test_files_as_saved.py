"""Untidy files give the same result as clean ones, and broken ones say what is wrong."""

import json
import re
import zipfile

import pytest

from modules.importers import sources
from modules.importers.importer import MAX_FILE_MEGABYTES
from modules.library import readers, serialization
from modules.library.files import MEGABYTE
from modules.workers.client import WorkerLimits
from modules.workers.sandbox import Sandbox

from .harness import FILES, picture, text_of, zipped

NAMES = sorted(path.name for path in FILES.iterdir())
SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


def results(items):
    assert items
    assert "refused" not in [item.kind for item in items]
    return [
        (item.kind, item.content, [note for note in item.notes if "was read as" not in note])
        for item in items
    ]


def assert_same(harness, name, saved_name, data):
    clean = harness.take(FILES / name)
    again = harness.take(harness.write(saved_name, data))
    assert results(again) == results(clean)
    assert [(item.outcome, item.target) for item in again] == [("present", i.target) for i in clean]


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", NAMES)
def test_encodings_and_capital_suffixes(harness, name, saving):
    stem, suffix = name.split(".")
    assert_same(harness, name, f"{stem}.{suffix.upper()}", SAVINGS[saving](text_of(name)))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "notebook.txt"])
def test_blank_lines_and_no_suffix(harness, name):
    assert_same(harness, name, name.split(".")[0], f"\n\n{text_of(name)}\n\n")


@pytest.mark.parametrize(
    "name", [n for n in NAMES if re.match("chatgpt|claude|open|kobold|silly|textgen_h|pyg", n)]
)
def test_capital_keys_and_numbers_in_quotes(harness, name):
    def untidy(text):
        def capitals(pairs):
            return {key.upper(): value for key, value in pairs}

        value = json.loads(text, object_pairs_hook=capitals, parse_int=str, parse_float=str)
        return json.dumps(value)

    records = text_of(name).splitlines() if name.endswith("jsonl") else [text_of(name)]
    assert_same(harness, name, name, "\n".join(map(untidy, records)))


@pytest.mark.parametrize("name", ["card_v1.json", "jinja_in_yaml.yaml"])
def test_a_code_block_around_the_file(harness, name):
    assert_same(harness, name, name, f"```text\n{text_of(name)}```\n")


@pytest.mark.parametrize("spelling", [r'"\1"', r"\1.0"])
def test_a_lorebooks_numbers(harness, spelling):
    text = re.sub(r"(?<=: )(\d+)", spelling, text_of("world_info.json"))
    assert_same(harness, "world_info.json", "world_info.json", text)


ALIASES = "v0: &v0 x\n" + "".join(f"v{n + 1}: &v{n + 1} [{f'*v{n}, ' * 9}]\n" for n in range(12))
BROKEN = {
    "empty.json": ("", "is empty"),
    "cut.json": ('{"name": "A",\n"first_mes": "H', "line 2: the JSON is cut short"),
    "comma.json": ('{"name": "A"\n"first_mes": "H"}', "line 2: Expecting ','"),
    "tail.json": ('{"first_mes": "H"} oops', "line 1"),
    "line.jsonl": ('{"chat_metadata": {}}\n{"mes": "a"}\n{"mes": oops}', "line 3"),
    "indent.yaml": ("name: A\n  greeting: b: c", "line 2"),
    "other.json": ('{"colour": "red"}', "fields such as colour"),
    "numbers.json": ("[1, 2, 3]", "no named fields"),
    "role.json": ('{"chat_messages": [{"sender": "cat"}]}', "sender must be user"),
    "row.json": ('{"internal": [["a"]]}', "row 1 of internal must be a pair"),
    "readme.md": ("# Hello", "is plain text"),
    "noise.json": (bytes(range(256)), "is not text"),
    "model.gguf": (b"GGUF\3\0\0\0", "is a model"),
    "photo.png": (picture(), "no character card"),
    "settings.yaml": ("dark_theme: true\ncontext: Hello\ntemperature: 2", "TextGen's settings"),
    "deep.json": ('{"a":' * 200 + "1" + "}" * 200, "100 levels"),
    "deeper.json": ("[" * 100_000, "100 levels"),
    "aliases.yaml": (ALIASES, "aliases"),
    "cut.zip": (zipped({"a.json": "{}"})[:40], "damaged zip"),
    "nested.zip": (zipped({"b.zip": zipped({})}), "zip inside a zip"),
    "bzip.zip": (zipped({"a.json": "{}"}, zipfile.ZIP_BZIP2), "unusual compression"),
    "letter.docx": (zipped({"word/document.xml": "<a/>"}), "holds no character"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_told_its_cause_and_stores_nothing(harness, name):
    content, cause = BROKEN[name]
    assert cause in harness.refusal(name, content)
    assert not harness.home.exists()


@pytest.mark.parametrize(
    "text",
    ['{"a": [' + "{}," * 9000 + "{}]}", '{"chat_metadata": {}}\n' + '{"mes": "a"}\n' * 9000],
    ids=["record", "log"],
)
def test_a_record_that_would_fill_the_memory_is_refused(harness, monkeypatch, text):
    monkeypatch.setattr(serialization, "MAX_JSON_VALUES", 5000)
    assert "limit of 5,000 values" in harness.refusal("many.json", text)


def test_a_long_list_is_read_wherever_its_pieces_end(monkeypatch):
    monkeypatch.setattr(serialization, "MAX_JSON_VALUES", 100)
    monkeypatch.setattr(serialization, "FIRST_JSON_PIECE", 32)
    records = [{"a" * n: [False, -1.5e-30, "😀\n", None, {}] * 3} for n in range(130)]
    assert list(serialization.json_values(json.dumps(records), "list.json")) == records


def test_yaml_that_takes_too_long_is_refused(harness, monkeypatch):
    limits = WorkerLimits(seconds=60, cpu_seconds=0.2)
    monkeypatch.setattr(readers, "SANDBOX", Sandbox(limits, preload=[serialization.__name__]))
    brackets = "a: [" + ("[" * 90 + "]" * 90 + ",") * 5000 + "]"
    assert "too large: reading it" in harness.refusal("slow.yaml", brackets)


def test_a_missing_file_stops_no_other(harness):
    missing, good = harness.take(harness.inbox / "gone.json", FILES / "card_v1.json")
    assert (missing.notes[0].startswith("gone.json cannot be read"), good.outcome) == (
        True,
        "added",
    )


def test_a_zip_that_swells_is_refused(harness):
    assert "200 times its size" in harness.refusal(
        "a.zip", zipped({"a.json": b" " * 20 * MEGABYTE})
    )


@pytest.mark.parametrize(
    ("start", "limit"),
    [(b"[", sources.MAX_READ_MEGABYTES), (b"PK\3\4", MAX_FILE_MEGABYTES), (b"\x89PNG", 32)],
)
def test_a_huge_file_is_refused_unread(harness, start, limit):
    path = harness.write("huge", start)
    with path.open("r+b") as file:
        file.truncate(limit * MEGABYTE + 1)
    assert harness.one(path).notes == (f"huge is larger than the limit of {limit} MB.",)


def test_limits_of_folders(harness, monkeypatch):
    harness.write("deep/" + "a/" * sources.MAX_FOLDER_DEPTH + "a.json", "{}")
    assert "32 folders" in harness.one(harness.inbox / "deep").notes[0]
    monkeypatch.setattr(sources, "MAX_FILES", 2)
    assert "limit of 2 files" in harness.one(FILES).notes[0]
    assert "limit of 2 files" in harness.refusal("a.zip", zipped(dict.fromkeys("abc", "")))
