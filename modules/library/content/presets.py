"""Sampling presets: flat YAML files that hold only the values that are not neutral."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

import yaml

from ...errors import BadInput, summarise
from ...params import NOT_BUILT, PARAMS, Sampling, parse_sampling, without_effect
from ...types import OutputKind
from ..files import decode, move, read_bytes
from ..serialization import MAX_YAML_MEGABYTES, plain_key, plain_keys, read_document, yaml_bytes
from .collection import FileCollection

DEFAULT_PRESET = "Balanced"
MODEL_DEFAULT = "Model default"
# TextGen gives these in ten-thousandths, but transformers does not.
CUTOFFS = ("epsilon_cutoff", "eta_cutoff")
OUTPUT_KEYS = ("output_kind", "output_source")


@dataclass(frozen=True)
class OutputFormat:
    """The form that a preset holds replies to, named as in a chat's settings."""

    output_kind: OutputKind = "text"
    # The schema, regular expression or grammar.
    output_source: str = ""

    def changes(self) -> dict[str, str]:
        """Returns the keys for a preset's file. Free text needs none."""
        if self.output_kind == "text":
            return {}
        return {key: value for key, value in asdict(self).items() if value}


FREE_TEXT = OutputFormat()


def read_output_format(fields: Mapping[str, Any], file_name: str) -> OutputFormat:
    kind: Any = fields.get("output_kind") or "text"
    source = fields.get("output_source") or ""
    if kind not in get_args(OutputKind):
        kinds = ", ".join(get_args(OutputKind))
        raise BadInput(f"{file_name}: output_kind must be one of {kinds}.", "preset")
    if not isinstance(source, str):
        raise BadInput(f"{file_name}: output_source must be text. Put it in quotes.", "preset")
    return OutputFormat(kind, source)


@dataclass(frozen=True)
class Preset:
    """A named set of sampling parameters, perhaps with an output format."""

    name: str
    sampling: Sampling
    is_bundled: bool
    # Keys in the file that have no effect here.
    unused_keys: tuple[str, ...] = ()
    output: OutputFormat = FREE_TEXT
    # That of its file, if it has one.
    revision: str | None = None


def model_default(config: Mapping[str, Any]) -> Preset:
    """Returns the preset that a model's generation_config.json describes.

    Its length limits are ignored, because they are meant for scripts and not for chats.
    """
    given = {key: value for key, value in config.items() if key in PARAMS or key in NOT_BUILT}
    values = {
        key: value for key, value in given.items() if key in PARAMS and key != "max_new_tokens"
    }
    values |= {key: values[key] * 10_000 for key in CUTOFFS if key in values}
    try:
        return Preset(MODEL_DEFAULT, parse_sampling(values), True, without_effect(given))
    except BadInput as error:
        raise BadInput(f"The model's generation_config.json: {error}", "preset") from None


class Presets:
    """The presets that one user can choose from."""

    def __init__(self, bundled: Path, own: Path) -> None:
        self.collection = FileCollection("preset", bundled, own)

    def names(self) -> list[str]:
        return list(self.collection.files())

    def load(self, name: str) -> Preset:
        path = self.collection.find(name)
        revision = self.collection.revision(name)
        fields = plain_keys(read_document(path, MAX_YAML_MEGABYTES))
        given = {key: value for key, value in fields.items() if value is not None}
        try:
            sampling = parse_sampling({key: value for key, value in given.items() if key in PARAMS})
        except BadInput as error:
            raise BadInput(f"{path.name}: {error}", "preset") from None
        unused = tuple(key for key in without_effect(given) if key not in OUTPUT_KEYS)
        output = read_output_format(given, path.name)
        is_bundled = path.parent == self.collection.bundled
        return Preset(path.stem, sampling, is_bundled, unused, output, revision)

    def save(
        self, name: str, sampling: Sampling, replace: bool = False, output: OutputFormat = FREE_TEXT
    ) -> Preset:
        name = name.strip()
        self._check_new_name(name, replace)
        existing = self.collection.lookup(name)
        # Keys that have no effect here may matter to the program that wrote them.
        kept = _unused_fields(existing) if existing else {}
        self.collection.write(name, yaml_bytes({**sampling.changes(), **output.changes(), **kept}))
        return self.load(name)

    def rename(self, name: str, new_name: str) -> Preset:
        path = self.collection.find(name)
        new_name = new_name.strip()
        if self.collection.is_bundled(name):
            raise BadInput(f"{name} comes with Inglenook. Save a copy of it instead.", "name")
        self._check_new_name(new_name, replace=self.collection.lookup(new_name) == path)
        move(path, path.with_name(new_name + path.suffix))
        return self.load(new_name)

    def _check_new_name(self, name: str, replace: bool) -> None:
        if name.casefold() == MODEL_DEFAULT.casefold():
            raise BadInput(f"{MODEL_DEFAULT} comes from the model. Choose another name.", "name")
        self.collection.check_new_name(name, replace)


def _unused_fields(path: Path) -> dict[str, Any]:
    """Returns the file's fields that have no effect here, typed and spelled as there."""
    read_document(path, MAX_YAML_MEGABYTES)  # for a broken file, this error names the line
    try:
        fields = yaml.safe_load(decode(read_bytes(path, MAX_YAML_MEGABYTES), path.name))
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{path.name} cannot be rewritten: {summarise(error)}.") from None
    known = (*PARAMS, *OUTPUT_KEYS)
    return {key: value for key, value in fields.items() if plain_key(str(key)) not in known}
