"""Finds models on disk: in Inglenook's folders, and in those of other programs."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from .gguf_files import shards, writes_text

WEIGHT_SUFFIXES = (".safetensors", ".bin")
FOLDER_DEPTH = 2
OLLAMA_WEIGHTS = "application/vnd.ollama.image.model"

Found = Iterator[tuple[str, Path]]


def models_under(root: Path) -> Found:
    """Each is named by its path below the root."""
    if os.path.isfile(root / "config.json"):  # noqa: PTH113 - Path.is_file raises without access
        yield from _models_in(root, f"{root.name}/", depth=0)
    else:
        yield from _gguf_files(_children(root), "")
        for child in _children(root):
            yield from _models_in(child, f"{child.name}/", FOLDER_DEPTH - 1)


def _models_in(folder: Path, prefix: str, depth: int) -> Found:
    """Broken ones count: choosing one says what is wrong, where hiding it would say nothing."""
    children = _children(folder)
    files = list(_gguf_files(children, prefix))
    yield from files
    has_config = not files and any(child.name == "config.json" for child in children)
    if has_config or any(child.suffix in WEIGHT_SUFFIXES for child in children):
        yield prefix.removesuffix("/"), folder
    elif depth:
        for child in children:
            yield from _models_in(child, f"{prefix}{child.name}/", depth - 1)


def _gguf_files(paths: list[Path], prefix: str) -> Found:
    """A split model is listed once, even if its first file is missing."""
    firsts = (shards(path)[:1] or [path] for path in paths if path.suffix.lower() == ".gguf")
    for first in dict.fromkeys(first for [first] in firsts):
        if writes_text(first):
            yield prefix + first.name, first


def in_lm_studio(home: Path) -> Found:
    """Its other models are for Apple's MLX."""
    for root in (home / ".lmstudio" / "models", home / ".cache" / "lm-studio" / "models"):
        yield from ((name, path) for name, path in models_under(root) if not path.is_dir())


def in_ollama(home: Path) -> Found:
    """Its GGUF files are named by their hashes, and manifests give them names."""
    root = Path(os.environ.get("OLLAMA_MODELS") or home / ".ollama" / "models")
    manifests = [root / "manifests"]
    for _ in ("registry", "publisher", "model", "tag"):
        manifests = [child for folder in manifests for child in _children(folder)]
    for manifest in manifests:
        try:
            layers = json.loads(manifest.read_bytes())["layers"]
            [digest] = (layer["digest"] for layer in layers if layer["mediaType"] == OLLAMA_WEIGHTS)
            blob = root / "blobs" / Path(digest.replace(":", "-")).name
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            continue  # such as one that Ollama runs on its own servers
        publisher, model, tag = manifest.parts[-3:]
        if writes_text(blob):
            yield f"{publisher}/{model}:{tag}".removeprefix("library/"), blob


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    except OSError:
        return []
