"""Tells apart the models, and ways of loading them, that must not share a saved cache."""

from pathlib import Path

from .... import __version__
from ....library.models.gguf_files import shards
from ....types import LoadOptions, ModelInfo


def model_key(path: Path, options: LoadOptions, info: ModelInfo, cache_format: str) -> str:
    """Returns a text that changes with anything that changes the numbers in a cache.

    Files are known by their size and time, since reading 20 GB would take longer than a load.
    """
    files = []
    for source in (path, *map(Path, options.loras)):
        files += sorted(source.glob("*")) if source.is_dir() else shards(source)
    stamps = [
        (file.name, file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.is_file()
    ]
    quantisation = (options.load_in_4bit, options.load_in_8bit)
    runner = (info.device_config, info.method, cache_format)
    return repr((__version__, str(path.resolve()), stamps, quantisation, runner))
