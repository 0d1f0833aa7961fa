"""Those who can sign in: the stored accounts, and those that a flag gives."""

import hashlib
import re
import secrets
import threading
import unicodedata
from collections.abc import Mapping
from dataclasses import replace

from ..errors import AlreadyExists, BadInput, NotFound, Unauthorized
from ..owners import Visitor
from ..store.accounts import Account, AccountStore
from . import passwords
from .throttle import Throttle

NAME = re.compile(r"[^\s:,\x00-\x1f\ud800-\udfff]{1,60}")
SHORTEST_PASSWORD = 8
SESSION_SECONDS = 30 * 24 * 3600


def plain_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


class Accounts:
    def __init__(self, store: AccountStore, flagged: Mapping[str, str] | None = None) -> None:
        self._store = store
        self._throttle = Throttle()
        # Each check of a password takes memory, and guesses must not overtake the throttle.
        self._one_at_a_time = threading.Lock()
        self._flagged: dict[str, str] = {}
        for name, password in (flagged or {}).items():
            account = store.ensure(_checked(name))
            # The same hash at every start, so that sessions outlast a restart.
            self._flagged[account.name] = passwords.hashed(password, _digest(account.name))

    def active(self) -> dict[str, Account]:
        stored = self._store.all().values()
        every = (
            replace(each, password=self._flagged.get(each.name, each.password)) for each in stored
        )
        return {each.name: each for each in every if each.password}

    def add(self, name: str, password: str, is_admin: bool) -> Account:
        if (name := _checked(name)) in self.active():
            raise AlreadyExists(f"There is an account named {name} already.")
        stored, account = _hash_of_new(password), self._store.ensure(name)
        is_needed = not any(each.is_admin for each in self.active().values())
        self._store.save(
            account := replace(account, is_admin=is_admin or is_needed, password=stored)
        )
        return account

    def set_password(self, name: str, password: str) -> None:
        if (account := self._get(name)).name in self._flagged:
            raise BadInput(f"The password of {account.name} is given by a flag.")
        self._store.save(replace(account, password=_hash_of_new(password)))

    def remove(self, name: str) -> None:
        """Their chats stay, for the case that the name comes back."""
        account = self._get(name)
        others = [each for each in self.active().values() if each.name != account.name]
        if others and not any(each.is_admin for each in others):
            raise BadInput(f"{account.name} is the only admin. Add another first, with --admin.")
        self._store.save(replace(account, password=None))

    def sign_in(self, name: str, password: str, address: str) -> str:
        """Returns the session's token."""
        name = plain_name(name)[:100]
        # Guesses at one name from many places slow that name's owner too. That is the lesser harm.
        keys = f"name {name}", f"address {address}"
        self._throttle.check(*keys)
        with self._one_at_a_time:
            self._throttle.check(*keys)
            account = self.active().get(name)
            stored = account.password if account else None
            # An unknown name takes as long as a wrong password.
            if not (passwords.matches(password, stored or passwords.NOBODYS) and stored):
                self._throttle.failed(*keys)
                raise Unauthorized("The name or the password is wrong.")
            self._throttle.passed(keys[0])
        token = secrets.token_urlsafe(32)
        self._store.open_session(_digest(token), name, stored, SESSION_SECONDS)
        return token

    def sign_out(self, token: str) -> None:
        self._store.close_session(_digest(token))

    def visitor(self, token: str, is_local: bool) -> Visitor | None:
        """Without accounts, all share one owner, and only this machine administers."""
        if not (accounts := self.active()):
            return Visitor(is_admin=is_local)
        name, password = self._store.session(_digest(token)) or ("", "")
        account = accounts.get(name)
        if not account or account.password != password:
            return None
        return Visitor(account.owner, account.is_admin, account.name)

    def _get(self, name: str) -> Account:
        if account := self.active().get(plain_name(name)):
            return account
        raise NotFound(f"There is no account named {name}.")


def _checked(name: str) -> str:
    if not NAME.fullmatch(name := plain_name(name)):
        raise BadInput("A name has up to 60 characters, and no space, colon or comma.", "name")
    return name


def _hash_of_new(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise BadInput(f"A password has at least {SHORTEST_PASSWORD} characters.", "password")
    return passwords.hashed(password)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
