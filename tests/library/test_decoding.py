import json

import pytest

from modules.documents.text_extraction import read_text
from modules.errors import BadInput
from modules.library.files import MEGABYTE, decode, detect_and_decode


def card(name, description, greeting):
    fields = {"name": name, "description": description, "first_mes": greeting, "tags": []}
    return json.dumps({"spec": "chara_card_v2", "data": fields}, ensure_ascii=False, indent=2)


OLDER = {
    "russian card": (card("Маша", "Библиотекарь", "Привет!"), "cp1251"),
    "japanese card": (card("さくら", "図書館の司書。", "こんにちは！\n元気？"), "cp932"),
    "japanese names": (
        "名前,都市,年齢\n渡辺一郎,横浜,30\n佐藤一郎,大阪,27\n渡辺翔,大阪,39\n",
        "cp932",
    ),
    "chinese beyond what it declares": ('<meta charset="gb2312"><p>陶喆</p>', "gbk"),
    "curly quotes in what claims latin-1": ('<meta charset="iso-8859-1">“a”', "cp1252"),
    "korean": ("안녕하세요, 반갑습니다", "cp949"),
}
UNICODE = {
    "nothing": "",
    "colour codes": "\x1b[31mFAILED\x1b[0m test_a",
    "one accent": "é",
    "a late accent": "word " * MEGABYTE + "é",
    "a stale declaration": '<meta charset="gb2312"><p>陶喆</p>',
    "a quoted declaration": '{"text": "<meta charset=shift_jis>\\n~"}',
    "what looks like an escape": "a +AGE- b ~{<:Ky2;S{#,~}",
}


@pytest.mark.parametrize("case", OLDER)
def test_an_older_encoding_is_read_and_named(case):
    text, encoding = OLDER[case]
    decoded = detect_and_decode(text.encode(encoding), "a")
    assert decoded.text == text
    assert f"read as {decoded.encoding}" in decoded.note


@pytest.mark.parametrize("case", UNICODE)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_without_a_note(case, encoding):
    decoded = detect_and_decode(UNICODE[case].encode(encoding), "a")
    assert decoded.text.split() == UNICODE[case].split()
    assert decoded.note is None


def test_utf8_that_was_cut_inside_a_letter_loses_only_that():
    assert decode("Привет".encode()[:-1], "a") == "Приве\N{REPLACEMENT CHARACTER}"


def test_damaged_utf8_is_not_misread_silently():
    assert detect_and_decode("Café crème. ".encode() * 9 + b"\xff", "a").note


@pytest.mark.parametrize("data", [bytes(range(256)), b"text " * 99 + b"\0\0"])
def test_what_is_not_text_is_refused(data):
    with pytest.raises(BadInput, match="a is not text"):
        decode(data, "a")


def test_a_document_tells_its_encoding():
    text = read_text("<p>Ключ лежит под якорем.</p>".encode("cp1251"), "a.html")
    assert text.pages == ("Ключ лежит под якорем.",)
    assert "read as Windows-1251" in text.note
