"""Tells a model's files from others that have taken their name."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import BrokenModel
from ...library.models.gguf_files import shards
from ...library.models.model_files import TOKENIZER_PATTERNS

# What decides the replies of a model in a folder. A licence or a thumbnail does not.
MODEL_FILES = ("*.safetensors", "*.bin", "*.json", "*.jinja", *TOKENIZER_PATTERNS)
SAMPLES = 16
SAMPLE_BYTES = 2**16


def fingerprint(sources: Iterable[Path]) -> str:
    """Returns a hash of the files of a model and its adapters. It is part of stored ids.

    It takes their sizes and samples of their content. Reading them whole would take minutes, and
    their times change with a copy or a download, which must not part a model from its picks.
    """
    hashed = hashlib.sha256()
    try:
        for source in sources:
            for file in _files_of(source):
                for sample in _samples(file):
                    hashed.update(sample)
    except OSError as error:
        raise BrokenModel(f"Cannot read {error.filename}: {error.strerror}.") from None
    return hashed.hexdigest()[:16]


def _files_of(source: Path) -> list[Path]:
    if source.is_dir():
        files = sorted({file for pattern in MODEL_FILES for file in source.glob(pattern)}, key=str)
    else:
        files = shards(source)
    # A missing file is left to the load, which says what to do about it.
    return [file for file in files if file.is_file() and not file.name.startswith(".")]


def _samples(path: Path) -> Iterator[bytes]:
    """Yields a file's size, and blocks that are spread over it. They cover a small file whole."""
    size = path.stat().st_size
    yield str(size).encode()
    with path.open("rb") as file:
        for offset in range(0, size, max(size // SAMPLES, SAMPLE_BYTES)):
            file.seek(offset)
            yield file.read(SAMPLE_BYTES)
