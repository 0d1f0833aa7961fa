"""Reads sampling presets from TextGen, SillyTavern, KoboldAI and NovelAI."""

from collections.abc import Iterator
from typing import Any

from ...library.content.presets import OUTPUT_KEYS, read_output_format
from ...params import PARAMS
from ..fields import Fields
from ..parsed import ParsedFile, list_note
from ..samplers import as_number, is_novelai, is_sampler, translate

# Keys that describe a preset, or repeat its order of samplers for another backend.
DESCRIPTIVE_KEYS = {
    *("name", "preset", "description", "preset_category", "model_type", "model_size"),
    *("model_name", "samplers", "samplers_priorities", "sampler_priorities"),
}
# Settings that change nothing at these values. Neither does any that is empty or zero.
DEFAULT_VALUES = {
    **dict.fromkeys(("add_bos_token", "skip_special_tokens"), "true"),
    **dict.fromkeys(("spaces_between_special_tokens", "include_reasoning"), "true"),
    **dict.fromkeys(("n", "math1_temp"), "1"),
    "prefix": "vanilla",
    "phrase_rep_pen": "off",
}
NOVELAI_PENALTY = "NovelAI's repetition penalty is on a gentler scale. Here, 1.1 is a usual value."
CHAT_COMPLETION = "Only its samplers came in. Its prompts and connection settings are left out."


def recognises(record: Fields) -> bool:
    # TextGen saves a preset that changes nothing as `{}`.
    is_neutral = not record.values and record.source.folder == "presets"
    return is_neutral or record.has("output_kind") or any(map(is_sampler, record.values))


def read(record: Fields) -> Iterator[ParsedFile]:
    translated = translate(record)
    values = translated.values
    unused = (name for name in values if name not in PARAMS)
    notes = list(list_note("Kept in the preset, but without effect here", unused))
    if record.has("chat_completion_source", "prompt_order"):
        notes.append(CHAT_COMPLETION)
    else:
        others = sorted(
            key for key, value in translated.others.items() if _is_worth_noting(key, value)
        )
        notes += list_note("Left out, having no equivalent", others)
    blank = (key for key, value in record.values.items() if is_sampler(key) and value is None)
    notes += list_note("These have no value, and stay neutral", blank)
    if is_novelai(record) and "repetition_penalty" in values:
        notes.append(NOVELAI_PENALTY)
    name = record.text("preset", "name").strip() or record.source.stem
    output = read_output_format(record.values, record.where)
    yield ParsedFile("preset", name, values | output.changes(), tuple(notes))


def _is_worth_noting(key: str, value: Any) -> bool:
    """Returns whether leaving this setting out is worth a note."""
    text = str(value).lower().removesuffix(".0")
    is_default = not value or text in ("false", DEFAULT_VALUES.get(key)) or as_number(text) == 0
    return not is_default and key not in (*DESCRIPTIVE_KEYS, *OUTPUT_KEYS)
