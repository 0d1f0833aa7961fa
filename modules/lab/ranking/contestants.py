"""Makes contestants from settings, and names them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...library.content.presets import MODEL_DEFAULT, OutputFormat, Preset
from ...params import PARAMS, Sampling
from ...types import LoadOptions
from ..evaluation.labels import labeller
from .records import Contestant

# A run gives every contestant the same value for these.
SHARED_PARAMS = {"seed", "max_new_tokens"}
MAX_VALUE_CHARACTERS = 24
SHOWN_FINGERPRINT_DIGITS = 4


def values_of(sampling: Sampling, output: OutputFormat) -> dict[str, Any]:
    """Returns a contestant's values, in the form in which they come back from the database."""
    changes = sampling.model_dump(mode="json", exclude_defaults=True, exclude=SHARED_PARAMS)
    return changes | output.changes()


def load_notes(options: LoadOptions) -> tuple[str, ...]:
    """Returns the load options that change a model's weights, in words."""
    bits = {"4-bit": options.load_in_4bit, "8-bit": options.load_in_8bit}
    return (*(name for name, is_on in bits.items() if is_on), *options.loras)


def model_label(contestant: Contestant, everyone: Sequence[Contestant]) -> str:
    """Returns a model's short name, with how it was loaded and, if need be, from which files."""
    name = labeller([each.model for each in everyone])(contestant.model)
    notes = contestant.load_notes
    if contestant.fingerprint and any(map(contestant.has_other_files_than, everyone)):
        notes += (f"files {contestant.fingerprint[:SHOWN_FINGERPRINT_DIGITS]}",)
    return f"{name} ({', '.join(notes)})" if notes else name


def preset_label(
    contestant: Contestant, everyone: Sequence[Contestant], presets: Mapping[str, Preset]
) -> str:
    """Returns a preset's name, with any values that the preset of that name does not have now."""
    values = contestant.values
    if values is None:
        return MODEL_DEFAULT
    current = {name: values_of(each.sampling, each.output) for name, each in presets.items()}
    name = contestant.preset or "Custom"
    if name in current:
        namesakes = [current[name]]
    else:
        renamed = [other for other in current if current[other] == values]
        if renamed:
            return renamed[0]
        namesakes = [each.values or {} for each in everyone if each.preset == contestant.preset]
    differing = {
        key for other in namesakes for key in {*values, *other} if values.get(key) != other.get(key)
    }
    changes = ", ".join(_value_label(key, values) for key in sorted(differing))
    return f"{name} with {changes}" if changes else name


def _value_label(key: str, values: Mapping[str, Any]) -> str:
    if key not in PARAMS:
        return "another output format" if key == "output_kind" else "other output rules"
    value = values.get(key, getattr(Sampling(), key))
    text = f"{value:g}" if isinstance(value, float) else str(value)
    if len(text) > MAX_VALUE_CHARACTERS:
        text = f"{text[:MAX_VALUE_CHARACTERS]}…"
    return f"{PARAMS[key].label} {text or 'empty'}"
