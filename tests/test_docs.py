import re

import pytest

from modules.cli import build_parser
from modules.params import PARAMS, Sampling

from .support.servers import ROOT


def read(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def parameter_table():
    return "\n".join(
        f"| `{name}` | {p.label} | {getattr(Sampling(), name):g} | {p.low} to {p.high} | {p.help} |"
        for name, p in PARAMS.items()
    )


def test_the_parameter_table_is_the_declaration():
    assert parameter_table() in read("sampling.md"), f"It should be:\n{parameter_table()}"


def test_the_flag_table_has_every_flag():
    flags = set(re.findall(r"--[\w-]+", build_parser().format_usage()))
    assert set(re.findall(r"^\| `(--[\w-]+)`", read("running.md"), re.MULTILINE)) == flags


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *(ROOT / "docs").glob("*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
