"""Stands in for TextGen's `shared.tokenizer`, with the tokenizer of the loaded model."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ...backends.base import Backend
from ...generation.models.manager import ModelManager

_reply_backend: ContextVar[Backend | None] = ContextVar("reply_backend", default=None)


@contextmanager
def using_backend(backend: Backend) -> Iterator[None]:
    """Makes the tokenizer that of a running reply, which a switch of model may be waiting for."""
    token = _reply_backend.set(backend)
    try:
        yield
    finally:
        _reply_backend.reset(token)


class SharedTokenizer:
    """The part of a transformers tokenizer that extensions commonly use."""

    def __init__(self, models: ModelManager) -> None:
        self._models = models

    @property
    def eos_token_id(self) -> int | None:
        with self._backend() as backend:
            text = backend.info.special_tokens.get("eos_token")
            return backend.encode(text, False)[-1] if text else None

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        with self._backend() as backend:
            return backend.encode(str(text), add_special_tokens)

    def decode(self, token_ids: Any, skip_special_tokens: bool = False) -> str:
        """Takes one token id or several, as numbers, arrays or tensors."""
        with self._backend() as backend:
            text = backend.decode(np.asarray(token_ids, np.int64).ravel().tolist())
            if skip_special_tokens:
                for special in backend.info.special_tokens.values():
                    text = text.replace(special, "")
        return text

    @contextmanager
    def _backend(self) -> Iterator[Backend]:
        backend = _reply_backend.get()
        if backend:
            yield backend
        else:
            with self._models.lease() as model:
                yield model.backend
