"""Fetches a model from the Hugging Face Hub: only the files needed, and never half of them."""

import io
import re
import threading
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ..callbacks import OnProgress, Progress
from ..errors import Cancelled, DownloadFailed, InglenookError, summarise

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
SUPPORT_FILES = ("*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.spm", "*.py")
WEIGHT_FORMATS = ("model*.safetensors", "pytorch_model*.bin")


def cached_folder(hub_id: str) -> Path | None:
    """Where the Hub's shared cache has this model, whole or in part. Makes no request."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(hub_id, "config.json")
    except ValueError:  # not an id that the Hub allows
        return None
    return Path(config).parent if isinstance(config, str) else None


def needed_files(names: Iterable[str]) -> list[str]:
    """Top-level support files, and the weights in one format. Empty if there are no weights."""
    top_level = [name for name in names if "/" not in name]
    support = [name for name in top_level if any(fnmatch(name, p) for p in SUPPORT_FILES)]
    for pattern in WEIGHT_FORMATS:
        if weights := [name for name in top_level if fnmatch(name, pattern)]:
            return support + weights
    return []


def download(
    hub_id: str, destination: Path, on_progress: OnProgress, cancelled: threading.Event
) -> None:
    """The folder appears only when it is complete. Another try keeps the finished files."""
    from huggingface_hub import HfApi, hf_hub_download

    staging = destination.with_name(f".{destination.name}.partial")
    on_progress(Progress("Downloading"))
    try:
        repository = HfApi().model_info(hub_id, timeout=30)
        names = needed_files(file.rfilename for file in repository.siblings or [])
        if "config.json" not in names:
            raise DownloadFailed(f"{hub_id} holds no model in transformers' format.")
        where: dict[str, Any] = {"revision": repository.sha, "local_dir": staging}
        sizes = {n: hf_hub_download(hub_id, n, dry_run=True, **where).file_size for n in names}
        finished, total = 0, sum(sizes.values())

        def report(bytes_of_this_file: float) -> None:
            if cancelled.is_set():
                raise Cancelled("The download was cancelled.")
            done = finished + bytes_of_this_file
            on_progress(Progress(f"Downloading {megabytes(total)}", min(done / total, 1)))

        for name, size in sizes.items():
            report(0)
            hf_hub_download(hub_id, name, tqdm_class=_reporting_bar(report), **where)
            finished += size
        staging.rename(destination)
    except InglenookError:
        raise
    except Exception as error:
        raise DownloadFailed(f"{hub_id} could not be downloaded: {_explain(error)}") from error


def megabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _reporting_bar(report: Any) -> Any:
    from tqdm import tqdm

    class ReportingBar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(initial=options.get("initial", 0), file=io.StringIO(), disable=False)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            report(self.n)

    return ReportingBar


def _explain(error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return (
            "the Hub has no such model, or it is private or gated. Check the spelling; for a gated "
            "model, accept its terms on the Hub and run `hf auth login`."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror} ({error.filename})."
    return f"{summarise(error)}. Check the connection and the disk's free space, then try again."
