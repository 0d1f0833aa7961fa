"""Stands in for TextGen's `modules` package, which its extensions import."""

import ast
import builtins
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...generation.models.manager import ModelManager
from ...params import Sampling
from ...settings import Settings
from .tokenizer import SharedTokenizer

# The names that are provided, by module.
NAMES = {
    "shared": ("settings", "args", "model_name", "is_chat", "user_data_dir", "logger", "tokenizer"),
    "logging_colors": ("logger",),
    "text_generation": ("encode", "decode", "get_encoded_length"),
}


class _Missing:
    """Stands in for a name that is not provided. Importing it works, and using it raises."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Missing(f"{self._name}.{name}")

    def __call__(self, *_: object, **__: object) -> Any:
        raise NotImplementedError(f"{self._name} is TextGen's, and Inglenook does not have it")

    __getitem__ = __call__


class _Arguments(SimpleNamespace):
    """Stands in for `shared.args`."""

    def __getattr__(self, name: str) -> None:
        """Returns None for a flag that Inglenook lacks, as if it was not given."""


class _Shared(_Missing):
    """Stands in for `modules.shared`."""

    def __init__(self, settings: Settings, models: ModelManager) -> None:
        super().__init__("modules.shared")
        self._models = models
        self.settings: dict[str, Any] = {
            **Sampling().model_dump(),
            "name1": "User",
            "name2": "Assistant",
        }
        self.args = _Arguments(
            verbose=settings.verbose,
            listen=settings.host != "127.0.0.1",
            api=settings.api_port is not None,
            model=settings.model,
            extensions=list(settings.extensions),
        )
        self.user_data_dir = settings.user_data
        self.logger = logging.getLogger(__name__)
        self.tokenizer = SharedTokenizer(models)
        self.is_chat = lambda: True

    @property
    def model_name(self) -> str:
        return self._models.status().name or "None"


class _TextGeneration(_Missing):
    """Stands in for `modules.text_generation`."""

    def __init__(self, tokenizer: SharedTokenizer) -> None:
        super().__init__("modules.text_generation")
        self._tokenizer = tokenizer

    def encode(
        self,
        prompt: str,
        add_special_tokens: bool = True,
        add_bos_token: bool = True,
        truncation_length: int | None = None,
    ) -> Any:
        """Returns the token ids as an array of one row, as TextGen does for llama.cpp."""
        tokens = self._tokenizer.encode(prompt, add_special_tokens and add_bos_token)
        if truncation_length:
            tokens = tokens[-truncation_length:]
        return np.array([tokens], np.int64)

    def decode(self, output_ids: Any, skip_special_tokens: bool = True) -> str:
        return self._tokenizer.decode(output_ids, skip_special_tokens)

    def get_encoded_length(self, prompt: str) -> int:
        return len(self.encode(prompt)[0])


def make_shim_import(settings: Settings, models: ModelManager) -> Callable[..., Any]:
    """Returns an `__import__` function that resolves `modules` to the stand-in package."""
    package = _Missing("modules")
    colours = _Missing("modules.logging_colors")
    shared = _Shared(settings, models)
    vars(colours).update(logger=shared.logger)
    vars(package).update(
        shared=shared, logging_colors=colours, text_generation=_TextGeneration(shared.tokenizer)
    )

    def import_(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top, *rest = name.split(".")
        if level or top != "modules":
            return builtins.__import__(name, globals, locals, fromlist, level)
        found: Any = package
        if fromlist:  # a plain `import a.b` returns the top package
            for part in rest:
                found = getattr(found, part)
        return found

    return import_


def unsupported_names(folder: Path) -> list[str]:
    """Returns the names from `modules` that an extension uses and that are not provided."""
    used = {name for file in folder.glob("*.py") for name in _names_in(file.read_bytes())}
    known = {f"{module}.{name}" for module, names in NAMES.items() for name in names}
    return [f"modules.{name}" for name in sorted(used - known)]


def _names_in(source: bytes) -> Iterator[str]:
    """Yields the names that the source uses from `modules`, each as module.name."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # the extension cannot be importing this file
        return
    paths = {"modules": "modules"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    used = (ast.unparse(node).partition(".") for node in nodes if isinstance(node, ast.Attribute))
    for path in [*paths.values(), *(f"{paths.get(top)}.{rest}" for top, _, rest in used)]:
        found = re.match(r"modules\.(\w+\.\w+)", path)
        if found:
            yield found[1]
