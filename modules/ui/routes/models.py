"""The routes for the Model dropdown and the Models page."""

from dataclasses import replace
from pathlib import Path

from fastapi import APIRouter

from ...app import App
from ...client_requests.base import Body
from ...errors import BrokenModel, ModelTooLarge
from ...generation.models.draft_choice import draft_candidates
from ...generation.models.loader_choice import LoaderChoice, fused_obstacle
from ...generation.models.manager import ModelStatus
from ...generation.models.plan import Plan
from ...generation.models.settings import ModelSettings
from ...generation.models.unused_gpu import UnusedGpu, unused_gpu
from ...generation.models.workloads import planned_demands
from ...library.models.fit_estimate import FreeMemory
from ...library.models.library import OWN
from ...library.models.metadata import read_metadata
from ...library.models.recommended import DEFAULT_MODEL, is_suggested
from ...memory import format_size
from ...owners import Owner
from ...types import REMOTE, Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import Admin, CurrentOwner, IsAdmin
from ...web.security import is_loopback
from ..model_views import outlook_view


class ModelChoice(Body):
    name: str


class Lock(Body):
    is_locked: bool


class NamedSettings(ModelChoice):
    settings: ModelSettings
    # What the form was opened with. Changes that another tab has saved since then are kept.
    base: ModelSettings | None = None


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/models", route_class=ThreadedBodyRoute)
    settings_store = app.planner.settings_store
    servers = app.model_service.servers

    @routes.get("")
    def status(caller: CurrentOwner, is_admin: IsAdmin) -> Json:
        """Returns the installed models, the loaded one, and the progress or error of a load."""
        status = app.models.status()
        names = app.planner.names()
        offer = None
        if is_admin and DEFAULT_MODEL.reference not in names:
            offer = {"name": DEFAULT_MODEL.reference, "size": format_size(DEFAULT_MODEL.size)}
        selected = status.loading or status.name
        if not selected:
            selected = app.model_service.default_model() if names or is_admin else None
        loaded = None
        if status.info and status.loader:
            loaded = {
                "name": status.name,
                "alive": status.alive,
                "isReachable": bool(status.loading) or servers.is_reachable(status.name),
                "placement": _placement(status),
                "method": status.info.method,
                "loader": _loader_view(status.loader),
                "contextLength": status.info.context_length,
                "unavailable": status.info.unsupported_params,
                "notes": status.info.notes,
                "canSee": status.info.supports_vision,
                "canContinue": status.info.can_continue,
                "isRemote": status.info.device_config.device == REMOTE,
            }
        may_load_anyway = is_admin and isinstance(status.error, ModelTooLarge)
        return {
            "installed": names,
            "offer": offer,
            "selected": selected,
            "loaded": loaded,
            "unusedGpu": _unused_gpu_view(app),
            "lab": _lab_view(app, caller),
            "troubles": [
                f"The extension {name}: {problem}."
                for name, problem in app.models.hooks.problems.items()
            ],
            "mayChoose": is_admin or not app.model_service.is_locked,
            "progress": status.progress,
            "error": status.error and str(status.error),
            "tooLarge": status.failed if may_load_anyway else None,
        }

    @routes.post("/load")
    def load(caller: CurrentOwner, is_admin: IsAdmin, body: ModelChoice) -> Json:
        """Starts loading a model.

        An admin may also name a suggested model before it is installed.
        """
        app.model_service.require_may_choose(is_admin)
        if not (is_admin and is_suggested(body.name)):
            app.planner.source(body.name)  # raises if there is no such model
        app.models.choose(body.name)
        return status(caller, is_admin)

    @routes.post("/load-anyway")
    def load_anyway(admin: Admin, body: ModelChoice) -> Json:
        """Starts loading a model without checking that it fits in memory."""
        app.planner.source(body.name)  # raises if there is no such model
        app.models.switch(body.name, changes={"fit_check": False})
        return status(admin, True)

    @routes.post("/unload")
    def unload(admin: Admin) -> Json:
        app.models.unload()
        return status(admin, True)

    @routes.post("/lock")
    def lock(admin: Admin, body: Lock) -> None:
        """Sets whether only admins may switch models."""
        app.model_service.lock(body.is_locked)

    @routes.post("/cancel")
    def cancel(caller: CurrentOwner, is_admin: IsAdmin) -> Json:
        app.model_service.require_may_choose(is_admin)
        app.models.cancel_load()
        return status(caller, is_admin)

    @routes.post("/dismiss")
    def dismiss_error(caller: CurrentOwner) -> None:
        app.models.dismiss_error()

    @routes.get("/all")
    def every_model(caller: CurrentOwner) -> Json:
        """Lists the local models with their fit and speed, and then the remote ones."""
        app.speeds.measure_if_needed()
        is_measuring = app.speeds.is_measuring
        free_memory = app.models.slot.free_memory()
        local = [
            {"name": name, "keeper": None if origin == OWN else origin, "isLink": path.is_symlink()}
            | _installed_view(app, name, path, free_memory)
            for name, (path, origin) in app.library.with_origins().items()
        ]
        remote = [
            {"name": name, "server": entry.server.name, "contextLength": entry.model.context_length}
            for name, entry in app.remotes.models().items()
        ]
        is_locked = app.model_service.is_locked
        can_lock = is_locked or app.accounts.active() or not is_loopback(app.settings.host)
        lock = {"isLocked": is_locked, "offersLock": bool(can_lock)}
        return {"room": free_memory, **lock, "models": local + remote, "isMeasuring": is_measuring}

    @routes.get("/settings")
    def settings(admin: Admin, name: str) -> Json:
        """Returns a model's saved settings, the flags that override them, and what it can use."""
        source = app.planner.source(name)
        if not isinstance(source, Path):
            kind = "remote"
        elif source.is_dir():
            kind = "folder"
        else:
            kind = "gguf"
        adapters = app.library.adapters().items()
        return {
            "kind": kind,
            "saved": settings_store.saved(name),
            "flags": {
                key: value
                for key, value in settings_store.flags(name).items()
                if key in ModelSettings.model_fields
            },
            "adapters": [lora for lora, path in adapters if path.is_dir() == (kind == "folder")],
            "adapterFolder": app.settings.lora_roots[-1],
            "drafts": draft_candidates(app.library, source) if isinstance(source, Path) else [],
            "has4BitOnCpu": isinstance(source, Path) and _has_4bit_on_cpu(source),
        }

    @routes.post("/estimate")
    def estimate(admin: Admin, body: NamedSettings) -> Json:
        """Returns a model's memory estimate with settings that are not saved yet."""
        app.library.require(body.name)  # raises for a remote model, which has no estimate
        return _plan_view(app, app.model_service.check_settings(body.name, body.settings))

    @routes.post("/settings")
    def save_settings(admin: Admin, body: NamedSettings) -> None:
        settings = body.settings
        if body.base is not None:
            settings = settings.rebased(body.base, settings_store.saved(body.name))
        app.model_service.save_settings(body.name, settings)

    @routes.delete("")
    def delete(admin: Admin, name: str) -> None:
        app.model_service.delete(name)

    return routes


def _installed_view(app: App, name: str, path: Path, free_memory: FreeMemory) -> Json:
    """Returns what a model's saved settings lead to, or why it cannot be loaded."""
    try:
        plan = app.planner.estimate_plan(name, path, {}, free_memory)
    except BrokenModel as error:
        problem = app.planner.settings_store.with_remedy(name, error)
        return {"problem": f"It cannot be loaded: {problem}"}
    return _plan_view(app, plan)


def _plan_view(app: App, plan: Plan) -> Json:
    """Returns a model's metadata, its fit in memory and its speed."""
    demands = planned_demands(plan)
    assert demands
    loader = plan.loader
    status = app.models.status()
    if (
        status.alive
        and status.loader
        and (status.name, status.options) == (plan.name, plan.requested)
    ):
        loader = status.loader  # it differs after a fallback
    return {
        "facts": plan.metadata,
        **outlook_view(app.speeds, demands),
        "loras": plan.requested.loras,
        "loader": _loader_view(loader),
        "notes": plan.notes,
    }


def _unused_gpu_view(app: App) -> UnusedGpu | None:
    model = app.models.slot.current
    return unused_gpu(model.plan, model.backend.info.device_config.device) if model else None


def _lab_view(app: App, caller: Owner) -> Json | None:
    """Returns what the Lab is doing. Only its owner is led to the job."""
    job = app.lab_runner.running
    if not job:
        return None
    return {
        "activity": job.activity,
        "tab": job.tab if job.owner == caller else None,
        "displacedModel": app.model_sweep.displaced_model,
    }


def _placement(status: ModelStatus) -> str:
    """Returns the loaded model's device and dtype, and its adapters if it has any."""
    assert status.info and status.options
    device = str(replace(status.info.device_config, kernels=False))
    adapters = " and ".join(Path(lora).name for lora in status.options.loras)
    return f"{device} · with {adapters}" if adapters else device


def _loader_view(loader: LoaderChoice) -> Json:
    return {"name": loader.name, "explanation": f"It runs on {loader}."}


def _has_4bit_on_cpu(path: Path) -> bool:
    try:
        return not fused_obstacle(path, read_metadata(path))
    except BrokenModel:
        return False
