"""What the Evaluate tab asks of the page: a result as CSV, and one place's tokens."""

from fastapi import APIRouter, Response

from ...app import App
from ...errors import NotFound
from ...lab.evaluation.figures import plain_rows
from ...lab.evaluation.report import size_of
from ...lab.tables import as_csv
from ...types import Json
from ...web.dependencies import CurrentOwner
from .common import download


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/evaluations")
    evaluations = app.evaluations

    @routes.get("/{evaluation_id}/csv")
    def export(caller: CurrentOwner, evaluation_id: str) -> Response:
        evaluation = evaluations.records.get(caller, evaluation_id)
        sources = ", ".join(evaluation.sources)
        rows = [row | {"sources": sources} for row in plain_rows(evaluation)]
        return download(as_csv(rows), "evaluation", ".csv")

    @routes.get("/{evaluation_id}/disagreements/{index}")
    def disagreement(caller: CurrentOwner, evaluation_id: str, index: int) -> Json:
        places = evaluations.disagreements_of(caller, evaluation_id)
        if not 0 <= index < len(places):
            raise NotFound("That result is no longer here.")
        return places[index].model_dump() | {"size": size_of(places[index])}

    return routes
