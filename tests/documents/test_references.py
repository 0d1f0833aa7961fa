"""How questions name pages and sections."""

import pytest

from modules.documents.page_numbers import page_ranges
from modules.documents.section_names import asked_sections, mentioned_sections

NUMBERED = [
    ("Preface",),
    ("Chapter 1: Installing",),
    ("Chapter 1: Installing", "1.1 Linux"),
    ("Chapter 1: Installing", "1.10 A Mac"),
    ("Chapter 2: Removing",),
    ("Chapter 2: Removing", "2.1 Linux"),
    ("Appendix B Error codes",),
]
PLAIN = [("Guide",), ("Guide", "Tides"), ("Guide", "Boats"), ("Guide", "Boats", "Sails")]


@pytest.mark.parametrize(
    ("question", "pages"),
    [
        ("What is on page 19?", [19]),
        ("See p. 19.", [19]),
        ("PAGES 3-5, please", [3, 4, 5]),
        ("pp. 3–4, 7 and 9", [3, 4, 7, 9]),
        ("From page 5 to page 3", [3, 4, 5]),
        ("On page 3, 20 people are named", [3]),
        ("Compare page two and page 28", [2, 28]),
        ("pages 29 to 999999", [29, 30]),
        ("the last page", [30]),
        ("the second to last page", [29]),
        ("the first two pages and the last 2 pages", [1, 2, 29, 30]),
        ("the third page, the 21st page", [3, 21]),
        ("Was steht auf Seite 19?", [19]),
        ("第19页写了什么？", [19]),
        ("It has 19 pages. Is the homepage 3 years old? Stop. 4 more, at p95.", []),
        ("page 0", []),
    ],
)
def test_pages(question, pages):
    assert sorted(page for each in page_ranges(question) for page in each.within(30)) == pages


@pytest.mark.parametrize(
    ("sections", "question", "titles"),
    [
        (NUMBERED, "Explain section 1.1.", ["1.1 Linux"]),
        (NUMBERED, "What is in §1.10?", ["1.10 A Mac"]),
        (NUMBERED, "chapter two", ["Chapter 2: Removing"]),
        (NUMBERED, "Chapter II", ["Chapter 2: Removing"]),
        (NUMBERED, "the last chapter", ["Chapter 2: Removing"]),
        (NUMBERED, "sections 1.1 and 2.1", ["1.1 Linux", "2.1 Linux"]),
        (NUMBERED, "appendix B", ["Appendix B Error codes"]),
        (NUMBERED, "chapter 7", []),
        (NUMBERED, "the Linux section", ["1.1 Linux", "2.1 Linux"]),
        (NUMBERED, "the Linux section under Removing", ["2.1 Linux"]),
        (NUMBERED, 'What does "error codes" say?', ["Appendix B Error codes"]),
        (NUMBERED, "Summarise the preface", ["Preface"]),
        (NUMBERED, "Does it run on Linux?", []),
        (PLAIN, "section 2.1", ["Sails"]),
        (PLAIN, "the first section", ["Tides"]),
        (PLAIN, "Which part I liked does the section a user reads have?", []),
    ],
)
def test_sections(sections, question, titles):
    assert [section[-1] for section in asked_sections(question, sections)] == titles


def test_a_mention_counts_unless_it_is_of_the_documents_title():
    assert mentioned_sections("Does the guide cover tides?", PLAIN) == [("Guide", "Tides")]
    assert mentioned_sections("Is the guide good?", PLAIN) == []
