"""Finds models by name."""

import difflib
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..callbacks import OnProgress
from ..errors import BrokenModel, NotFound
from . import hub
from .model_files import check_model_folder

STARTER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
STARTER_BYTES = 727_051_918
MODEL_SUFFIXES = (".safetensors", ".bin")


class ModelLibrary:
    """A model's name is its path below a model folder, at most two deep, so a Hub id is one."""

    def __init__(self, roots: Sequence[Path], download_dir: Path) -> None:
        self._roots = roots
        self._download_dir = download_dir
        self._elsewhere: dict[str, Path] = {}
        self._downloading = threading.Lock()

    def installed(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        in_roots = [entry for root in self._roots for entry in _models_under(root)]
        for name, folder in [*in_roots, *self._elsewhere.items()]:
            if folder.resolve() not in {known.resolve() for known in found.values()}:
                found[_unused_name(name, found)] = folder
        return dict(sorted(found.items(), key=lambda item: item[0].casefold()))

    def admit(self, reference: str) -> str:
        """The name for a model name, a folder or a Hub id. A folder joins the library.

        Only for what the machine's owner typed: a visitor must not name folders.
        """
        if reference in self.installed():
            return reference
        folder = Path(reference).expanduser()
        if os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
            return self._adopt(folder.absolute().name or folder.resolve().name, folder.absolute())
        if not hub.HUB_ID.fullmatch(reference):
            raise self._not_found(reference)
        self.adopt_cached(reference)
        return reference

    def adopt_cached(self, hub_id: str) -> None:
        """List a Hub model that another program has already downloaded whole."""
        if hub_id not in self.installed() and (folder := hub.cached_folder(hub_id)):
            try:
                check_model_folder(folder)
            except BrokenModel:
                return
            self._adopt(hub_id, folder)

    def require(self, name: str) -> Path:
        if hub.HUB_ID.fullmatch(name):
            self.adopt_cached(name)
        if folder := self.installed().get(name):
            return folder
        raise self._not_found(name)

    def fetch(self, name: str, on_progress: OnProgress, cancelled: threading.Event) -> Path:
        """Like `require`, but downloads a Hub model that is not here."""
        if hub.HUB_ID.fullmatch(name) and name not in self.installed():
            with self._downloading:
                if name not in self.installed():
                    hub.download(name, self._download_dir / name, on_progress, cancelled)
        return self.require(name)

    def _adopt(self, name: str, folder: Path) -> str:
        installed = self.installed()
        for known_name, known in installed.items():
            if known.resolve() == folder.resolve():
                return known_name
        name = _unused_name(name, installed)
        self._elsewhere = {**self._elsewhere, name: folder}
        return name

    def _not_found(self, name: str) -> NotFound:
        names = list(self.installed())
        if close := difflib.get_close_matches(name, names, n=1):
            hint = f"Did you mean {close[0]!r}?"
        elif names:
            hint = f"Installed: {', '.join(names)}."
        else:
            hint = f"Put its folder in {self._download_dir}."
        return NotFound(f"There is no model named {name!r}. {hint}", "model")


def _unused_name(name: str, taken: dict[str, Path]) -> str:
    choices = (name, *(f"{name} ({number})" for number in range(2, len(taken) + 2)))
    return next(choice for choice in choices if choice not in taken)


def _models_under(root: Path) -> Iterator[tuple[str, Path]]:
    if os.path.isfile(root / "config.json"):  # noqa: PTH113 - Path.is_file raises without access
        yield root.name, root
        return
    for child in _children(root):
        if _looks_like_model(child):
            yield child.name, child
        else:
            for grandchild in filter(_looks_like_model, _children(child)):
                yield f"{child.name}/{grandchild.name}", grandchild


def _looks_like_model(folder: Path) -> bool:
    """Broken ones count: choosing one says what is wrong, where hiding it would say nothing."""
    return any(f.name == "config.json" or f.suffix in MODEL_SUFFIXES for f in _children(folder))


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    except OSError:
        return []
