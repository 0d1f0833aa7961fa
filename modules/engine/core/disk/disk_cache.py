"""Decides when a chat's KV cache is saved, and whether a prompt starts from the saved one."""

import hashlib
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ....library.saved_caches import SavedCaches, delete_folder
from ....types import BackendRequest
from ...runners.base import Cache, SavingRunner
from ..prefix_cache import common_prefix_length
from .files import CacheFiles

log = logging.getLogger(__name__)

# Fewer tokens than this are read about as quickly by the model as from the disk.
MIN_TOKENS = 32
# A cache is restored whole, so it must also spare the model this share of its tokens.
MIN_GAINED_SHARE = 0.05


class DiskCache:
    """One model's saved caches. One that is damaged is deleted, and its chat is read again."""

    def __init__(self, saved: SavedCaches, runner: SavingRunner, model_key: str) -> None:
        self._saved = saved
        self._runner = runner
        self._model_key = model_key
        # The bytes that may be written before the folder's size must be counted again.
        self._room = 0

    def save(self, request: BackendRequest, cache: Cache) -> None:
        files = self._files_of(request)
        if not (files and request.saves_cache and len(cache.tokens) >= MIN_TOKENS):
            return
        try:
            contents = self._runner.contents_of(cache)
            if contents:
                files.write(cache.tokens, contents, partial(self._reserve, files.folder))
        except (OSError, ValueError):
            log.debug("A cache was not saved", exc_info=True)
            delete_folder(files.folder)

    def restore(
        self, request: BackendRequest, cached_length: int, has_room: Callable[[int], bool]
    ) -> Cache | None:
        """Returns the chat's saved cache, if it holds much more of the prompt than memory does.

        `has_room` is asked whether a cache of so many tokens fits in memory.
        """
        files = self._files_of(request)
        if not files or len(request.prompt) - cached_length <= MIN_TOKENS:
            return None
        try:
            return self._restore(files, request.prompt, cached_length, has_room)
        except (OSError, ValueError):
            log.debug("A saved cache was dropped", exc_info=True)
            delete_folder(files.folder)
            return None

    def _restore(
        self,
        files: CacheFiles,
        prompt: list[int],
        cached_length: int,
        has_room: Callable[[int], bool],
    ) -> Cache | None:
        index = files.read_index()
        usable = common_prefix_length(index.tokens, prompt[:-1])
        if self._runner.needs_snapshots:  # such a cache cannot be cut back to what is shared
            usable = max((length for length in index.files if length <= usable), default=0)
        gain = usable - cached_length
        length = len(index.tokens)
        if gain < max(MIN_TOKENS, MIN_GAINED_SHARE * length) or not has_room(length):
            return None
        os.utime(files.folder)  # it counts as used
        return self._runner.restore_cache(index.tokens, files.readers(index))

    def _files_of(self, request: BackendRequest) -> CacheFiles | None:
        if not request.chat_id or request.prompt_input.images:
            return None
        chat_folder = self._saved.folder_of(request.chat_id)
        if not chat_folder.is_dir():
            return None
        key = hashlib.sha256(f"{self._model_key} {request.cache_scope}".encode()).hexdigest()
        return CacheFiles(chat_folder / key[:16])

    def _reserve(self, folder: Path, size: int) -> bool:
        if size > self._room:
            self._room = self._saved.make_room(size, keep=folder)
        if size > self._room:
            return False
        self._room -= size
        return True
