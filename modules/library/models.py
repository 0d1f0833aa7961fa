"""Finds models by name."""

import difflib
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from ..callbacks import OnProgress
from ..errors import BrokenModel, NotFound
from . import finding, hub
from .gguf_files import check_gguf
from .model_files import check_model_folder

STARTER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
STARTER_BYTES = 727_051_918


class ModelLibrary:
    """A model is a folder or a GGUF file. Its name is its path below a root, so a Hub id is one."""

    def __init__(self, roots: Sequence[Path], download_dir: Path, home: Path | None = None) -> None:
        """Other programs keep their models under `home`."""
        self._home = home
        self._roots = roots
        self._download_dir = download_dir
        self._elsewhere: dict[str, Path] = {}
        self._downloading = threading.Lock()

    def installed(self) -> dict[str, Path]:
        entries = [entry for root in self._roots for entry in finding.models_under(root)]
        entries += self._elsewhere.items()
        if self._home:
            entries += [*finding.in_lm_studio(self._home), *finding.in_ollama(self._home)]
        found: dict[str, Path] = {}
        seen = set()
        for name, path in entries:
            if (real_path := path.resolve()) not in seen:
                seen.add(real_path)
                found[_unused_name(name, found)] = path
        return dict(sorted(found.items(), key=lambda item: item[0].casefold()))

    def admit(self, reference: str) -> str:
        """The name for a model name, a path or a Hub id. A path joins the library.

        Only for what the machine's owner typed: a visitor must not name paths.
        """
        if reference in self.installed():
            return reference
        folder = Path(reference).expanduser()
        if os.path.exists(folder):  # noqa: PTH110 - Path.exists raises on a name that is too long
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
            hint = f"Put its folder or GGUF file in {self._download_dir}."
        return NotFound(f"There is no model named {name!r}. {hint}", "model")


def check_model(path: Path) -> int:
    """Returns the size of the weights in bytes, or raises BrokenModel naming the file at fault."""
    return check_model_folder(path) if path.is_dir() else check_gguf(path)[1]


def _unused_name(name: str, taken: dict[str, Path]) -> str:
    choices = (name, *(f"{name} ({number})" for number in range(2, len(taken) + 2)))
    return next(choice for choice in choices if choice not in taken)
