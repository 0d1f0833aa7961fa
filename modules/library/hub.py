"""Fetches a model from the Hugging Face Hub: only the files needed, and never half of them."""

import re
import shutil
import threading
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ..callbacks import OnProgress, Progress
from ..errors import Cancelled, DownloadFailed, InglenookError, summarise

TIMEOUT_SECONDS = 30
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# A folder separator or a drive, on any system.
UNSAFE_IN_NAME = re.compile(r"[/\\:]")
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
    top_level = [name for name in names if not UNSAFE_IN_NAME.search(name)]
    support = [name for name in top_level if any(fnmatch(name, p) for p in SUPPORT_FILES)]
    for pattern in WEIGHT_FORMATS:
        if weights := [name for name in top_level if fnmatch(name, pattern)]:
            return support + weights
    return []


def download(
    hub_id: str, destination: Path, on_progress: OnProgress, cancelled: threading.Event
) -> None:
    """The folder appears only when it is complete. Another try goes on where this one stopped."""
    from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_url

    on_progress(Progress("Downloading"))
    try:
        repository = HfApi().model_info(hub_id, timeout=TIMEOUT_SECONDS)
        names = needed_files(file.rfilename for file in repository.siblings or [])
        if "config.json" not in names:
            raise DownloadFailed(f"{hub_id} holds no model in transformers' format.")
        urls = {name: hf_hub_url(hub_id, name, revision=repository.sha) for name in names}
        sizes = {name: get_hf_file_metadata(url).size or 0 for name, url in urls.items()}
        staging = _staging_folder(destination, str(repository.sha))
        finished, total = 0, sum(sizes.values())
        for name, size in sizes.items():
            for received in _fetch(urls[name], staging / name, size):
                if cancelled.is_set():
                    raise Cancelled("The download was cancelled.")
                fraction = (finished + received) / total
                on_progress(Progress(f"Downloading {megabytes(total)}", fraction))
            finished += size
        staging.rename(destination)
    except InglenookError:
        raise
    except Exception as error:
        raise DownloadFailed(f"{hub_id} could not be downloaded: {_explain(error)}") from error


def megabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _staging_folder(destination: Path, commit: str) -> Path:
    """Hidden, and for one commit: the halves of two versions must not be joined."""
    prefix = f".{destination.name}.partial-"
    staging = destination.with_name(prefix + commit[:12])
    for stale in set(destination.parent.glob(f"{prefix}*")) - {staging}:
        shutil.rmtree(stale)
    staging.mkdir(parents=True, exist_ok=True)
    return staging


def _fetch(url: str, path: Path, size: int) -> Iterator[int]:
    """Complete the file, yielding its size as it grows.

    `hf_hub_download` would start again from nothing, and over Xet it cannot be interrupted.
    """
    from huggingface_hub import get_session
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

    with path.open("ab") as file:
        yield file.tell()
        if file.tell() == size:
            return
        headers = {**build_hf_headers(), "Accept-Encoding": "identity"}
        if 0 < file.tell() < size:
            headers["Range"] = f"bytes={file.tell()}-"
        options: dict[str, Any] = {"headers": headers, "timeout": TIMEOUT_SECONDS}
        with get_session().stream("GET", url, follow_redirects=True, **options) as response:
            hf_raise_for_status(response)
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                file.seek(file.truncate(0))
            for chunk in response.iter_bytes():
                file.write(chunk)
                yield file.tell()
        if file.tell() != size:
            raise ConnectionError(f"{path.name} arrived with {file.tell()} of {size} bytes")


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
