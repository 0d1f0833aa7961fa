"""The folder in which chats' KV caches are kept: one folder for each chat and, in it, each model.

The web process makes and deletes a chat's folder. A worker writes only into one that exists, so it
cannot bring back a deleted chat's cache, and never saves a temporary chat's.
"""

import contextlib
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..settings import CACHES, Settings

# Caches never take the last of a disk, where the chats themselves must still be saved.
MIN_FREE_BYTES = 2 * 2**30
PRIVATE_MODE = 0o700


@dataclass(frozen=True)
class SavedCaches:
    """All saved caches, within a budget of disk space. Failing to keep one is never an error."""

    root: Path
    budget_bytes: int

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.user_data / CACHES, settings.disk_cache_bytes)

    def folder_of(self, chat_id: str) -> Path:
        return self.root / hashlib.sha256(chat_id.encode()).hexdigest()[:16]

    def allow(self, chat_id: str) -> None:
        """Lets workers save this chat's cache."""
        if self.budget_bytes:
            with contextlib.suppress(OSError):
                self.root.mkdir(PRIVATE_MODE, exist_ok=True)
                self.folder_of(chat_id).mkdir(exist_ok=True)

    def delete(self, chat_id: str) -> None:
        delete_folder(self.folder_of(chat_id))

    def clear(self) -> None:
        self.prune(chat_ids=())

    def prune(self, chat_ids: Iterable[str]) -> None:
        """Deletes the caches of all other chats, and whatever is over the budget."""
        kept = {self.folder_of(chat_id) for chat_id in chat_ids}
        for folder in set(self.root.glob("*")) - kept:
            delete_folder(folder)
        with contextlib.suppress(OSError):
            self.make_room(0)

    def size(self) -> int:
        return sum(size for size, _ in self._caches())

    def make_room(self, wanted_bytes: int, keep: Path | None = None) -> int:
        """Deletes the caches that were used longest ago, other than `keep`, until these bytes fit.

        Returns the bytes that may now be added. If they would never fit, it deletes nothing.
        """
        caches = self._caches()
        used = sum(size for size, _ in caches)
        room = min(self.budget_bytes - used, shutil.disk_usage(self.root).free - MIN_FREE_BYTES)
        others = [(size, folder) for size, folder in caches if folder != keep]
        if wanted_bytes and room + sum(size for size, _ in others) < wanted_bytes:
            return room
        for size, folder in others:
            if room >= wanted_bytes:
                break
            delete_folder(folder)
            room += size
        return room

    def _caches(self) -> list[tuple[int, Path]]:
        """Returns each cache's size and folder, starting with the one that was used longest ago."""
        found = []
        for folder in self.root.glob("*/*"):
            with contextlib.suppress(OSError), os.scandir(folder) as files:  # it may be deleted
                size = sum(file.stat().st_size for file in files)
                found.append((folder.stat().st_mtime_ns, size, folder))
        return [(size, folder) for _, size, folder in sorted(found)]


def delete_folder(folder: Path) -> None:
    """Moves a folder aside first, since a worker that still adds files would keep it alive."""
    with contextlib.suppress(OSError):
        folder = folder.rename(folder.with_name(f"deleted-{secrets.token_hex(4)}"))
    shutil.rmtree(folder, ignore_errors=True)
