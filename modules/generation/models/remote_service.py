"""Adds, refreshes and removes remote servers, and updates the loaded model to match."""

import contextlib
import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from ...backends.remote.server import answers, with_models
from ...errors import InglenookError, RemoteFailed
from ...jobs import call_in_thread
from ...library.models.remotes import RemoteServer, RemoteServers
from ...settings import Settings
from .manager import ModelManager

log = logging.getLogger(__name__)

# How long the page waits to hear whether a server is there.
PROBE_WAIT_SECONDS = 1


class RemoteServerService:
    """Changes the list of remote servers. A server is saved only if it answers."""

    def __init__(
        self, remotes: RemoteServers, models: ModelManager, on_removed: Callable[[str], None]
    ) -> None:
        self._on_removed = on_removed
        self._remotes = remotes
        self._models = models
        # By the server's name: the latest probe, and the result of the latest one that ended.
        self._probes: dict[str, Future[bool]] = {}
        self._answered: dict[str, bool] = {}

    def is_reachable(self, model: str | None) -> bool:
        """Returns False for a remote model whose server is down.

        If the server is slow to answer, what it did the time before stands in.
        """
        source = self._remotes.models().get(model or "")
        if source is None:
            return True
        name = source.server.name
        probe = self._probes.get(name)
        if probe and probe.done():
            self._answered[name] = probe.result()
        if probe is None or probe.done():
            probe = self._probes[name] = call_in_thread(partial(answers, source.server))
        with contextlib.suppress(TimeoutError):
            self._answered[name] = probe.result(PROBE_WAIT_SECONDS)
        return self._answered.get(name, True)

    def add(self, server: RemoteServer) -> None:
        self._remotes.add(with_models(server))

    def refresh(self, name: str, key: str | None = None) -> None:
        """Fetches a server's models again. A `key` replaces its key.

        What the models have refused is forgotten, so the loaded one may have to be loaded again.
        """
        server = self._remotes.get(name)
        needs_reload = key is not None or any(model.refused for model in server.models)
        if key is not None:
            server = RemoteServer.from_url(server.url, name, key)
        self._remotes.update(with_models(server))
        status = self._models.status()
        if needs_reload and status.name in self._models_of(name) and not status.loading:
            self._models.unload(status.name)
            self._models.switch(str(status.name))

    def remove(self, name: str) -> None:
        models = self._models_of(name)
        for model in models:
            self._models.unload(model)
        self._remotes.remove(name)
        for model in models:
            self._on_removed(model)

    def _models_of(self, server: str) -> list[str]:
        return [
            name for name, source in self._remotes.models().items() if source.server.name == server
        ]

    def add_from_flag(self, url: str, settings: Settings) -> list[str]:
        """Connects to a server that --remote names, and returns the names of its models."""
        server = RemoteServer.from_url(url, key=settings.remote_key)
        saved = self._remotes.servers().get(server.name)
        if server.key or not saved or saved.url != server.url:
            self._remotes.from_flags[server.name] = server
        try:
            self.refresh(server.name)
        except InglenookError as error:
            if settings.page_port is None:
                raise RemoteFailed(str(error)) from None
            log.warning("%s", error)  # the page can try it again
        return self._models_of(server.name)
