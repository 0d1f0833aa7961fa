"""Files, and the names in zips, in older encodings."""

import pytest

from ..library.test_decoding import OLDER
from .harness import zipped


@pytest.mark.parametrize(
    ("case", "name", "shown"),
    [("russian card", "Маша", "Windows-1251"), ("japanese card", "さくら", "CP932")],
)
def test_a_card_is_read_and_its_encoding_is_shown(harness, case, name, shown):
    text, encoding = OLDER[case]
    item = harness.one("card.json", text.encode(encoding))
    assert item.name == name
    assert f"read as {shown}" in item.notes[0]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Мои заметки", "cp866"), ("物語の表紙", "cp932"), ("Café d'été", "cp850"), ("Zoë", "utf-8")],
)
def test_names_that_a_zip_does_not_mark_as_utf8(harness, name, encoding):
    raw = name.encode(encoding)
    stand_in = "x" * len(raw)
    data = zipped({f"{stand_in}.txt": "Once upon a time"}).replace(stand_in.encode(), raw)
    assert harness.one("a.zip", data).name == name
