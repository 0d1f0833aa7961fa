"""Refuses a model that cannot be trained, and says what to train in its place."""

import re
from pathlib import Path

from ...backends.base import ModelSource
from ...errors import BadInput, BrokenModel
from ...library.models.gguf_files import read_gguf_header
from ...library.models.hub import HUB_ID
from ...library.models.metadata import EXPANDED_METHODS
from ...library.models.model_files import check_model_folder, quantisation_method, read_json

TRAINABLE_METHODS = ("", "bitsandbytes", *EXPANDED_METHODS)
# The model that a copy was made from, as the front matter of its model card names it.
CARD_BASE_MODEL = re.compile(r"^base_model:\s*(?:-\s*)?[\"']?([\w.-]+/[\w.-]+)", re.MULTILINE)
SAFETENSORS = "in safetensors, which you can download under Models"


def trainable_folder(name: str, source: ModelSource) -> Path:
    """Returns the model's folder. Raises BadInput or BrokenModel if it cannot be trained."""
    if not isinstance(source, Path):
        raise remote_refusal(source.model.id)
    try:
        if not source.is_dir():
            raise gguf_refusal(name, _gguf_original(source))
        check_model_folder(source)
        method = quantisation_method(read_json(source / "config.json"))
    except BrokenModel as error:
        raise BrokenModel(f"{name} cannot be trained: {error}") from None
    if method not in TRAINABLE_METHODS:
        raise BadInput(
            f"{name} is quantised with {method.upper()}, so it cannot be trained. Train "
            f"{_card_original(source) or 'the model that it was made from'}, {SAFETENSORS}."
        )
    return source


def gguf_refusal(name: str, original: str = "the model that it was made from") -> BadInput:
    return BadInput(
        f"{name} is a GGUF file, which cannot be trained. Train {original}, {SAFETENSORS}. "
        "llama.cpp's convert_lora_to_gguf.py then makes the adapter fit the GGUF file."
    )


def remote_refusal(model_id: str) -> BadInput:
    return BadInput(
        f"{model_id} runs on another server, so it cannot be trained here. Train a copy of it "
        f"{SAFETENSORS}, if its weights are published. Or export your chats as a training set, for "
        "that server's own fine-tuning."
    )


def _gguf_original(path: Path) -> str:
    """Names the checkpoint that a GGUF file was converted from.

    Its `base_model` is what that checkpoint's card names, which for a fine-tune is another model.
    So the file's own name for the model comes first.
    """
    fields = read_gguf_header(path).fields
    source = _hub_id(fields.get("general.source.repo_url") or fields.get("general.source.url"))
    source = source or _hub_id(fields.get("general.source.huggingface.repository"))
    if source:
        return source
    original = "the model that it was made from"
    name = fields.get("general.name")
    base = _hub_id(fields.get("general.base_model.0.repo_url"))
    if name and base:
        return f"{original} ({name}, whose base model is {base})"
    return f"{original} ({name or base})" if name or base else original


def _hub_id(address: object) -> str | None:
    hub_id = "/".join(str(address or "").rstrip("/").split("/")[-2:])
    return hub_id if HUB_ID.fullmatch(hub_id) else None


def _card_original(folder: Path) -> str | None:
    card = folder / "README.md"
    found = card.is_file() and CARD_BASE_MODEL.search(card.read_text("utf-8", errors="replace"))
    return found[1] if found else None
