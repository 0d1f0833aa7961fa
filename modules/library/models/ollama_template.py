"""Makes a Jinja chat template from Ollama's template layer, which is written in Go's syntax."""

import json
import re
from pathlib import Path

from ...settings import BUNDLED
from . import ollama
from .gguf_files import read_gguf_header

# An action, with the white space that a dash at either end removes.
ACTION = re.compile(r"(?:\s*\{\{-\s|\{\{)(.*?)(?:\s-\}\}\s*|\}\})", re.DOTALL)
# A template for one exchange is far shorter, and ACTION is slow on a long text.
MAX_TRANSLATED_CHARACTERS = 4000
VALUE = r"\.(System|Prompt|Response)"
STATEMENTS = {
    VALUE: r"{{ \1 }}",
    rf"if {VALUE}": r"{% if \1 %}",
    rf"if not {VALUE}": r"{% if not \1 %}",
    rf"else if {VALUE}": r"{% elif \1 %}",
    "else": "{% else %}",
    "end": "{% endif %}",
}
# Ollama renders such a template for each exchange, and cuts the last where its reply would be.
EXCHANGES = """
{%- set has_system = messages and messages[0].role == "system" -%}
{%- for turns in messages[1 if has_system else 0:] | batch(2) -%}
  {%- if turns | map(attribute="role") | list not in (["user"], ["user", "assistant"]) -%}
    {{ raise_exception("user and assistant must take turns") }}
  {%- endif -%}
  {%- set system = messages[0].content if has_system and loop.first else "" -%}
  {%- if turns | length == 2 -%}
    {{ exchange(system, turns[0].content, turns[1].content) }}
  {%- else -%}
    {{ exchange(system, turns[0].content, "(the reply)").rpartition("(the reply)")[0] }}
  {%- endif -%}
{%- endfor -%}
"""
# A template that does more than that is recognised by a marker. The first that it has counts.
BUNDLED_BY_MARKER = {
    "<|im_start|>": "ChatML",
    "<|start_header_id|>": "Llama-v3",
    "<<SYS>>": "Llama-v2",
    "[INST]": "Mistral",
    "### Instruction": "Alpaca",
    "ASSISTANT:": "Vicuna-v1.1",
}


def ollama_template(path: Path) -> str | None:
    """Returns a template for one of Ollama's models whose GGUF has none, or else None."""
    if not ollama.is_blob(path):
        return None
    fields = read_gguf_header(path).fields
    layer = None if "tokenizer.chat_template" in fields else ollama.layer_of(path, ollama.TEMPLATE)
    try:
        source = layer.read_text(encoding="utf-8") if layer else ""
    except (OSError, ValueError):
        return None
    template = _translate(source) or _recognise(source)
    # Ollama leaves the BOS token to the tokenizer, and a Jinja template writes its own.
    is_sentencepiece = fields.get("tokenizer.ggml.model") == "llama"
    is_llama_3 = fields.get("tokenizer.ggml.pre") == "llama-bpe"
    adds_bos = fields.get("tokenizer.ggml.add_bos_token", is_sentencepiece or is_llama_3)
    if template and adds_bos and "bos_token" not in template:
        return "{{ bos_token }}" + template
    return template


def _translate(source: str) -> str | None:
    """Translates a template for one exchange. Returns None if it does anything else."""
    if len(source) > MAX_TRANSLATED_CHARACTERS:
        return None
    if ".Response" not in source:
        source += "{{ .Response }}"
    pieces = ACTION.split(source)
    texts, actions = pieces[::2], pieces[1::2]
    if ".Prompt" not in source or not "".join(texts).strip():  # a base model has the bare prompt
        return None
    body = [_literal(texts[0])]
    for action, text in zip(actions, texts[1:], strict=True):
        statement = _statement(" ".join(action.split()))
        if statement is None:
            return None
        body += [statement, _literal(text)]
    if sum(piece.startswith("{% if") for piece in body) != body.count("{% endif %}"):
        return None
    macro = "{% macro exchange(System, Prompt, Response) %}" + "".join(body) + "{% endmacro %}"
    return macro + EXCHANGES


def _statement(action: str) -> str | None:
    for pattern, replacement in STATEMENTS.items():
        found = re.fullmatch(pattern, action)
        if found:
            return found.expand(replacement)
    return None


def _literal(text: str) -> str:
    """Quotes a text, so that Jinja neither trims its white space nor reads its braces."""
    return "{{ " + json.dumps(text, ensure_ascii=False) + " }}" if text else ""


def _recognise(source: str) -> str | None:
    for marker, name in BUNDLED_BY_MARKER.items():
        if marker in source:
            return (BUNDLED / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
    return None
