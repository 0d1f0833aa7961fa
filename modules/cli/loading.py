"""Loads the model of a command, which may run while a server has the same data folder open."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import wait
from dataclasses import replace

from ..app import App
from ..errors import NoModel, NotFound, RemoteFailed, StorageFailed
from ..jobs import POLL_SECONDS
from ..settings import Settings
from .load_flags import REMOTE_KEY
from .progress import ProgressLine

LISTED_MODELS = 10


@contextlib.contextmanager
def loaded_app(settings: Settings, progress: ProgressLine) -> Iterator[App]:
    """Yields an App whose model is ready. Its workers end with the block."""
    with command_app(settings, progress) as app:
        load_model(app, progress)
        yield app


@contextlib.contextmanager
def command_app(settings: Settings, progress: ProgressLine) -> Iterator[App]:
    """Yields an App that knows what was saved in the page, and has loaded nothing yet."""
    with contextlib.closing(App(settings)) as app:
        # What is learnt about a saved remote server then stays out of its file.
        app.remotes.from_flags = app.remotes.servers()
        if not settings.has_database:
            try:
                app.copy_preferences()
            except StorageFailed as error:
                progress.say(f"Your saved settings are not used. {error}")
        yield app


def load_model(app: App, progress: ProgressLine) -> str:
    """Loads --model, or the first of --remote, or the last used or only one. Returns its name."""
    settings = replace(app.settings, model=_chosen_model(app), remote_urls=())
    loading = app.model_service.load_at_startup(settings, last=None)
    assert loading
    if not app.settings.model:
        progress.say(f"Using {settings.model}.")
    try:
        while not wait([loading], POLL_SECONDS).done:
            progress(app.models.status().progress)
    finally:
        progress(None)
    loading.result()
    return str(app.models.status().name)


def _chosen_model(app: App) -> str:
    settings = app.settings
    wanted = settings.model
    if wanted and (not settings.remote_urls or _is_local(app, wanted)):
        return wanted
    if settings.remote_urls:
        return _remote_model(app, wanted)
    names = app.planner.names()
    last = app.last_model
    if last and last in names:
        return last
    if len(names) == 1:
        return names[0]
    if names:
        raise NoModel(f"Choose a model with --model: {_listed(names)}.")
    raise NoModel("No model is installed. Get one with the command `download`, or use --model.")


def _is_local(app: App, reference: str) -> bool:
    try:
        return app.library.resolve_reference(reference) in app.library.installed()
    except NotFound:
        return False


def _remote_model(app: App, wanted: str | None) -> str:
    """Returns a model of --remote. A name that it lacks is never looked for on the Hub."""
    settings = app.settings
    served = []
    for url in settings.remote_urls:
        try:
            served += app.model_service.servers.add_from_flag(url, settings)
        except RemoteFailed as error:
            problem = str(error).replace("Enter it again in Settings", f"Put it in {REMOTE_KEY}")
            raise RemoteFailed(problem) from None
    sources = app.remotes.models()
    ids = [sources[name].model.id for name in served]
    for name, model_id in zip(served, ids, strict=True):
        if wanted in (None, name, model_id):
            return name
    raise NotFound(f"--remote has no model named {wanted}. It has: {_listed(ids)}.")


def _listed(names: list[str]) -> str:
    more = len(names) - LISTED_MODELS
    return ", ".join(names[:LISTED_MODELS]) + (f" and {more} more" if more > 0 else "")
