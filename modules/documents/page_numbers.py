"""Reads which pages a question asks for, such as "p. 19", "pages 3-5" or "the last page"."""

import re
from dataclasses import dataclass

# More would not fit into any prompt.
MAX_RANGES = 20
COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
ORDINALS = (
    *("first", "second", "third", "fourth", "fifth"),
    *("sixth", "seventh", "eighth", "ninth", "tenth"),
)
# It is not part of a longer number, such as 3.5 or 1,000.
NUMBER = rf"(?:\d{{1,6}}(?!\d|\.\d|,000)|(?:{'|'.join(COUNTS)})\b)"
RANGE = rf"({NUMBER})(?:(?:\s*[-–—~]\s*|\s+(?:to|through|bis|à)\s+)(?:page\s+)?({NUMBER}))?"
AND = r"(?:,?\s+(?:and|or|und|et|y)\s+|\s*&\s*)"
PAGE = r"page|pg\.?|p\.|seite|página|pagina|страниц[аеыу]|стр\."
PAGES = r"pages|pgs\.?|pp\.?|seiten|páginas|pagine|страницах"
# After the singular, a comma rather starts a clause: "On page 3, 40 people are named".
NUMBERED = re.compile(
    rf"\b(?:{PAGES})\s*(?P<several>{RANGE}(?:(?:{AND}|,\s*){RANGE})*)"
    rf"|\b(?:{PAGE})\s*(?:number\s+|no\.\s*|#)?(?P<single>{RANGE}(?:{AND}{RANGE})*)"
    rf"|第\s*(?P<chinese>{RANGE})\s*[页頁]"
    rf"|(?<!\d)(?P<japanese>{RANGE})\s*ページ"
    rf"|\b(?P<ordinal>\d{{1,6}})(?:st|nd|rd|th)\s+page\b"
)
FROM_AN_END = re.compile(rf"\b(first|opening|last|final)\s+({NUMBER})\s+pages\b")
SPELT_ORDINAL = re.compile(rf"\b({'|'.join(ORDINALS)})\s+page\b")
SECOND_LAST = re.compile(r"\b(?:(?:second|next)[- ](?:to[- ])?last|penultimate)\s+page\b")
LAST = re.compile(r"\b(?:last|final)\s+page\b")


@dataclass(frozen=True)
class PageRange:
    """The pages from `first` to `last`. Negative numbers count from the end, so -1 is the last."""

    first: int
    last: int

    def within(self, page_count: int) -> range:
        """Returns those of its pages that a document of this length has."""
        shift = page_count + 1 if self.first < 0 else 0
        return range(max(self.first + shift, 1), min(self.last + shift, page_count) + 1)

    def beyond(self, page_count: int) -> str | None:
        """Names those of its pages that a document of this length lacks, such as "page 45"."""
        first = max(self.first, page_count + 1) if self.last else 0
        if self.first < 0 or first > self.last:
            return None
        return f"page {first}" if first == self.last else f"pages {first} to {self.last}"


def page_ranges(question: str) -> list[PageRange]:
    text = question.lower()
    ranges = []
    for match in NUMBERED.finditer(text):
        numbers = next(group for group in match.groupdict().values() if group)
        for first, last in re.findall(RANGE, numbers):
            ranges.append(PageRange(*sorted([_number(first), _number(last or first)])))
    for end, count in FROM_AN_END.findall(text):
        length = max(_number(count), 1)
        is_start = end in ("first", "opening")
        ranges.append(PageRange(1, length) if is_start else PageRange(-length, -1))
    for ordinal in SPELT_ORDINAL.findall(text):
        page = ORDINALS.index(ordinal) + 1
        ranges.append(PageRange(page, page))
    text, second_last_count = SECOND_LAST.subn("", text)
    if second_last_count:
        ranges.append(PageRange(-2, -2))
    if LAST.search(text):
        ranges.append(PageRange(-1, -1))
    return list(dict.fromkeys(ranges))[:MAX_RANGES]


def _number(word: str) -> int:
    return COUNTS.index(word) + 1 if word in COUNTS else int(word)
