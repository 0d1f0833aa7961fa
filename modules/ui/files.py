"""Where the page's own files are."""

from pathlib import Path

MARKUP, STATIC = Path(__file__).parent / "markup", Path(__file__).parent / "static"


def read_markup(name: str) -> str:
    return (MARKUP / name).read_text(encoding="utf-8")
