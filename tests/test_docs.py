import ast
import json
import re

import pytest

from modules.cli.flags import build_parser
from modules.param_kinds import SamplerOrder
from modules.params import PARAMS, SAMPLERS, Sampling

from .support.servers import ROOT


def read(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def parameter_table():
    def row(name, param):
        neutral = getattr(Sampling(), name)
        if isinstance(param, SamplerOrder):
            return f"| `{name}` | {param.label} | As below | Names of samplers | {param.help} |"
        shown = (
            f"`{neutral}`" if isinstance(neutral, str) else json.dumps(neutral).removesuffix(".0")
        )
        values = re.sub("^a (whole )?number from ", "", param.accepted)
        values = re.sub("such as (.*)", r"such as `\1`", values)
        return f"| `{name}` | {param.label} | {shown.replace('``', '')} | {values} | {param.help} |"

    return "\n".join(row(name, param) for name, param in PARAMS.items())


def test_the_default_order_is_the_declaration():
    assert ", ".join(f"`{name}`" for name in SAMPLERS) in " ".join(read("sampling.md").split())


def test_the_parameter_table_is_the_declaration():
    assert parameter_table() in read("sampling.md"), f"It should be:\n{parameter_table()}"


def test_the_flag_table_has_every_flag():
    flags = set(re.findall(r"--[\w-]+", build_parser().format_usage()))
    of_server = read("running.md").partition("## Other commands")[0]
    assert set(re.findall(r"^\| `(--[\w-]+)`", of_server, re.MULTILINE)) == flags


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *(ROOT / "docs").glob("*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_step_of_a_message_names_code_that_exists():
    steps = re.findall(r"^\| \d+ \| `(.+?)` \| `(.+?)` \|", read("architecture.md"), re.MULTILINE)
    assert len(steps) > 10
    for file, dotted_name in steps:
        scope = ast.parse((ROOT / "modules" / file).read_bytes())
        for name in dotted_name.split("."):
            found = [node for node in ast.walk(scope) if getattr(node, "name", None) == name]
            assert found, f"{file} has no {dotted_name}"
            scope = found[0]


@pytest.mark.parametrize("name", ["architecture.md", "kernels.md"])
def test_the_files_and_folders_that_a_page_names_exist(name):
    named = set(re.findall(r"`([\w/]+(?:\.py|\.js|/))`", read(name)))
    assert named
    code = [
        path for top in ("modules", "tests", "benchmarks") for path in (ROOT / top).glob("**/*")
    ]
    paths = [path.as_posix() for path in (*code, *ROOT.iterdir())]
    assert [n for n in named if not any(p.endswith(f"/{n.rstrip('/')}") for p in paths)] == []
