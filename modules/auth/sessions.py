"""Tracks who is signed in."""

import hashlib
import secrets
import threading
import time
from typing import NamedTuple

from ..errors import StorageFailed
from ..store.accounts import AccountStore

SESSION_SECONDS = 30 * 24 * 3600


class _Unsaved(NamedTuple):
    # The account's name and its password hash, or None for a stored session that was closed.
    session: tuple[str, str] | None
    ends_at: float


class Sessions:
    """Opens, finds and closes sessions. Only the hash of each token is stored.

    If the disk is full, changes are kept in memory, so that an admin can still sign in and free
    space.
    """

    def __init__(self, store: AccountStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._unsaved: dict[str, _Unsaved] = {}

    def open(self, name: str, password_hash: str) -> str:
        """Starts a session, and returns its token."""
        token = secrets.token_urlsafe(32)
        key = digest(token)
        try:
            self._store.open_session(key, name, password_hash, SESSION_SECONDS)
        except StorageFailed:
            self._keep_in_memory(key, (name, password_hash))
        return token

    def find(self, token: str) -> tuple[str, str] | None:
        """Returns a session's account name and its password hash at sign-in, or None."""
        key = digest(token)
        unsaved = self._unsaved.get(key)
        if unsaved and unsaved.ends_at > time.time():
            return unsaved.session
        return self._store.session(key)

    def close(self, token: str) -> None:
        key = digest(token)
        if not self._store.session(key):
            with self._lock:
                self._unsaved.pop(key, None)
            return
        try:
            self._store.close_session(key)
        except StorageFailed:
            self._keep_in_memory(key, None)

    def _keep_in_memory(self, key: str, session: tuple[str, str] | None) -> None:
        """Keeps a change that could not be saved, and drops those that have expired."""
        with self._lock:
            now = time.time()
            live = {other: each for other, each in self._unsaved.items() if each.ends_at > now}
            self._unsaved = live | {key: _Unsaved(session, now + SESSION_SECONDS)}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
