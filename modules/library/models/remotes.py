"""The remote servers that the owner has added, in a file that only their account can read."""

import re
import threading
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, SecretStr

from ...errors import AlreadyExists, BadInput, InglenookError, NotFound
from ..secret_files import read_secrets, write_secrets

NAME = re.compile(r"[^/@\x00-\x1f]{1,60}")
KEY = re.compile(r"[!-~]*")


class RemoteModel(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """A model that a remote server lists."""

    id: str
    context_length: int | None = None
    # Its `owned_by`, which tells what kind of server this is.
    owner: str = ""
    supports_vision: bool = Field(
        default=True, validation_alias="can_see", serialization_alias="can_see"
    )
    # The fields of a request that it has refused.
    refused: tuple[str, ...] = ()


class RemoteServer(BaseModel, frozen=True):
    """An OpenAI-compatible server, with its API key and its models."""

    name: str
    url: str
    key: SecretStr = SecretStr("")
    # The models that it last listed, so that the dropdown needs no request.
    models: tuple[RemoteModel, ...] = ()

    @classmethod
    def from_url(cls, url: str, name: str = "", key: str = "") -> Self:
        """Validates what the user typed, and returns a server with a normalised base URL."""
        try:
            address = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            is_valid = address.scheme in ("http", "https") and bool(address.hostname)
            is_valid &= address.port != 0 and not re.search(r"\s", url.strip())
        except ValueError:
            is_valid = False
        if not is_valid:
            raise BadInput("Give an address such as http://192.168.1.20:8000/v1.", "url")
        if address.username or address.password or address.query:
            raise BadInput("Give the address without a key in it, and the key apart.", "url")
        if not KEY.fullmatch(key.strip()):
            raise BadInput("A key has only plain letters, digits and signs. Copy it again.", "key")
        name = name.strip() or address.netloc
        if not NAME.fullmatch(name):
            raise BadInput("A server's name has up to 60 characters, and no / or @.", "name")
        path = re.sub(r"(/chat)?/completions$|/models$", "", address.path.rstrip("/")) or "/v1"
        url = f"{address.scheme}://{address.netloc}{path}"
        return cls(name=name, url=url, key=SecretStr(key.strip()))

    def document(self) -> dict[str, Any]:
        """Returns the server as it is saved, with its key in plain text."""
        return {**self.model_dump(), "key": self.key.get_secret_value()}


class RemoteSource(BaseModel, frozen=True):
    """A remote model, together with the server that has it."""

    server: RemoteServer
    model: RemoteModel


class RemoteServers:
    """The saved remote servers, and those given by --remote."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = threading.RLock()
        # The servers given on the command line, which are not saved.
        self.from_flags: dict[str, RemoteServer] = {}

    def servers(self) -> dict[str, RemoteServer]:
        """Returns all servers by name, without the saved ones if their file is damaged.

        A damaged file must not keep local models from loading. `check` reports it.
        """
        try:
            return self._saved() | self.from_flags
        except InglenookError:
            return dict(self.from_flags)

    def check(self) -> None:
        """Raises StorageFailed if the file of saved servers is damaged."""
        self._saved()

    def models(self) -> dict[str, RemoteSource]:
        """Returns the models of all servers, each named "model @ server"."""
        return {
            f"{model.id} @ {server.name}": RemoteSource(server=server, model=model)
            for server in self.servers().values()
            for model in server.models
        }

    def get(self, name: str) -> RemoteServer:
        server = self.servers().get(name)
        if server:
            return server
        raise NotFound(f"There is no remote server named {name!r}.")

    def add(self, server: RemoteServer) -> None:
        with self._lock:
            if server.name in self.servers():
                raise AlreadyExists(f"There is a server named {server.name} already.", "name")
            self.update(server)

    def set_refused(self, name: str, model_id: str, fields: frozenset[str]) -> None:
        """Records what one of a server's models refuses, until the server is refreshed."""
        with self._lock:
            server = self.servers().get(name)
            if server:
                changes = {"refused": tuple(sorted(fields))}
                models = tuple(
                    model.model_copy(update=changes) if model.id == model_id else model
                    for model in server.models
                )
                self.update(server.model_copy(update={"models": models}))

    def update(self, server: RemoteServer) -> None:
        with self._lock:
            if server.name in self.from_flags:
                self.from_flags = self.from_flags | {server.name: server}
            else:
                self._save(self._saved() | {server.name: server})

    def remove(self, name: str) -> None:
        with self._lock:
            if name in self.from_flags:
                self.from_flags = {
                    key: server for key, server in self.from_flags.items() if key != name
                }
            else:
                self._save({key: server for key, server in self._saved().items() if key != name})

    def _saved(self) -> dict[str, RemoteServer]:
        return {server.name: server for server in read_secrets(self._file, list[RemoteServer])}

    def _save(self, servers: dict[str, RemoteServer]) -> None:
        write_secrets(self._file, [server.document() for server in servers.values()])
