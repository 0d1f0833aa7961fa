"""The Compare view's routes. In blind mode, they send nothing that tells the columns apart."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from ...app import App
from ...chat.compare.comparison import Column, Comparison, Variant, preset_variant
from ...chat.compare.text_metrics import repetition
from ...chat.cursor import ChatCursor
from ...errors import BadInput
from ...library.content.presets import OUTPUT_KEYS
from ...owners import Owner
from ...params import PARAMS, RANDOM_SEED, parse_sampling
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner, IsAdmin
from ...web.sse import EventStream
from ..streaming import reply_updates, side_by_side
from ..views import message_view
from .common import WithSettings

# Every column has the same value for these, so they cannot be compared.
SHARED_PARAMS = ("seed", "max_new_tokens")
WAITING = {"stage": "Waiting for its turn", "fraction": None}


class Setup(WithSettings):
    """A comparison to run: the prompt, what is varied, and its value in each column."""

    cursor: ChatCursor = Field(default=ChatCursor(), alias="place")
    text: str = ""
    # "preset", "model", or a parameter's name.
    varied: str
    values: list[str]
    length: int
    seed: int = RANDOM_SEED
    blind: bool = False


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/comparisons", route_class=ThreadedBodyRoute)
    comparisons = app.comparisons

    def find_comparison(caller: CurrentOwner, comparison_id: str) -> Comparison:
        return comparisons.get(caller, comparison_id)

    CurrentComparison = Annotated[Comparison, Depends(find_comparison)]

    @routes.post("")
    def start(caller: CurrentOwner, is_admin: IsAdmin, setup: Setup) -> str:
        variants = [_variant(app, caller, setup, value) for value in setup.values]
        if setup.varied == "model":
            app.model_service.require_may_choose(is_admin)
        else:
            app.model_service.ensure_model_loaded(is_admin)
            _require_model_with(app, setup.varied)
        seed = None if setup.seed == RANDOM_SEED else setup.seed
        comparison_id = comparisons.start(
            caller, setup.cursor, setup.text, variants, setup.length, seed, setup.blind
        )
        comparison = comparisons.get(caller, comparison_id)
        comparison.setup = {
            **setup.model_dump(exclude={"settings", "cursor"}),
            **setup.settings.model_dump(include={"system_prompt", "thinking"}),
            "inChat": bool(setup.cursor.chat_id or setup.cursor.character),
        }
        return comparison_id

    @routes.get("/{comparison_id}")
    def view(comparison: CurrentComparison) -> Json:
        return {
            "seed": comparison.seed,
            "setup": comparison.setup,
            "picked": comparison.picked,
            "isCounted": comparison.is_counted,
            "isHidden": _is_hidden(comparison),
            "columns": [_column_view(comparison, column) for column in comparison.columns],
        }

    @routes.post("/{comparison_id}/events")
    def events(comparison: CurrentComparison) -> EventStream:
        streams = [_column_updates(app, comparison, column) for column in comparison.columns]
        return EventStream(side_by_side(streams))

    @routes.post("/{comparison_id}/stop")
    def stop(comparison: CurrentComparison) -> None:
        comparison.cancel()

    @routes.post("/{comparison_id}/columns/{index}/pick")
    def pick(comparison: CurrentComparison, comparison_id: str, index: int) -> Json:
        """Records the user's favourite column, which ends blind mode."""
        comparison.column(index)  # raises if there is no such column
        if _is_hidden(comparison):
            comparison.is_counted |= app.ranking.count_comparison(comparison_id, comparison, index)
        comparison.picked = index
        return view(comparison)

    @routes.post("/{comparison_id}/columns/{index}/adopt")
    def adopt(comparison: CurrentComparison, is_admin: IsAdmin, index: int) -> str:
        """Continues the chat with one column, keeps the others as versions, and returns its id."""
        if comparison.column(index).variant.model:
            app.model_service.require_may_choose(is_admin)
        return comparisons.adopt(comparison, index)

    return routes


def _require_model_with(app: App, varied: str) -> None:
    """Raises an error if there is no model, or if it lacks the sampler that is varied."""
    app.models.require_model()
    status = app.models.status()
    if status.ready and status.info and varied in status.info.unsupported_params:
        label = PARAMS[varied].label
        raise BadInput(
            f"{label} is unavailable with this model. Compare another setting.", "varied"
        )


def _variant(app: App, caller: Owner, setup: Setup, value: str) -> Variant:
    """Returns one column's label, settings and model, for one value of what is varied."""
    settings = setup.settings
    if setup.varied == "model":
        app.planner.source(value)  # raises if there is no such model
        return Variant(value, settings, model=value)
    if setup.varied == "preset":
        return preset_variant(value, app.resolver.preset(caller, value), settings)
    if setup.varied not in PARAMS or setup.varied in SHARED_PARAMS:
        raise BadInput(f"{setup.varied} cannot be compared.", "varied")
    sampling = parse_sampling({**settings.sampling, setup.varied: value}).changes()
    label = f"{PARAMS[setup.varied].label} {value}"
    return Variant(
        label, settings.model_copy(update={"sampling": sampling, "follows_model": False})
    )


async def _column_updates(app: App, comparison: Comparison, column: Column) -> AsyncIterator[Json]:
    async for update in reply_updates(column, app.models, app.settings.stream, as_markdown=True):
        if "message" in update:
            yield await run_in_threadpool(_column_view, comparison, column)
        elif not column.model_ready.done() or _is_hidden(comparison):
            yield {**update, "details": {}, "progress": WAITING}
        else:
            yield update


def _is_hidden(comparison: Comparison) -> bool:
    return comparison.is_blind and comparison.picked is None


def _column_view(comparison: Comparison, column: Column) -> Json:
    message = column.message
    view = {"message": message_view(message), "repetition": repetition(message.text)}
    if not _is_hidden(comparison):
        settings = column.variant.settings
        output = settings.model_dump(include=set(OUTPUT_KEYS))
        return {
            **view,
            "label": column.variant.label,
            "sampling": settings.sampling,
            "output": output,
        }
    blind_details = message.details.model_dump(include={"completion_tokens", "ending"})
    return {**view, "message": {**message_view(message), "details": blind_details}}
