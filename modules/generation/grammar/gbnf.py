"""Converts GBNF grammars to llguidance's Lark syntax, with llguidance's own converter."""

import re
from collections.abc import Iterator

from llguidance import gbnf_to_lark as converter

ROOT = "root"


def as_lark(source: str) -> str:
    """Returns a GBNF grammar as Lark rules.

    Raises ValueError, naming the line, if it is invalid.
    """
    try:
        rules = converter.GrammarParser().parse(source)
    except converter.GbnfToLarkError as error:
        raise ValueError(str(error)) from None
    if ROOT not in rules:
        raise ValueError(f"it has no rule named {ROOT}")
    # Lark reserves some names and folds the case of others.
    names = {name: f"rule{index}" for index, name in enumerate(rules)}
    for rule in rules.values():
        rule.name = names[rule.name]
        rule.comment = ""
        for reference in _references(rule):
            if reference.name not in names:
                raise ValueError(
                    f"line {_line_of(reference.name, source)}: there is no rule {reference.name}"
                )
            reference.name = names[reference.name]
    # Under an extra root rule, a grammar without recursion becomes one regular expression, which is
    # matched exactly.
    root = converter.RuleNode(ROOT, converter.RuleRefNode(names[ROOT]), "")
    renamed = {rule.name: rule for rule in (root, *rules.values())}
    converter.resolve(renamed)
    return "\n".join(map(str, renamed.values()))


def _references(node: converter.ASTNode) -> Iterator[converter.RuleRefNode]:
    if isinstance(node, converter.RuleRefNode):
        yield node
    for child in node.children():
        yield from _references(child)


def _line_of(name: str, source: str) -> int:
    use = re.search(rf'(?<![\w"-]){re.escape(name)}(?![\w"-])', source)
    return source.count("\n", 0, use.start() if use else 0) + 1
