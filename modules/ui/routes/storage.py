"""The route that tells the page whether the database is damaged."""

from fastapi import APIRouter

from ...app import App
from ...types import Json
from ...web.dependencies import CurrentOwner


def router(app: App) -> APIRouter:
    routes = APIRouter()

    @routes.get("/storage")
    def storage(caller: CurrentOwner) -> Json:
        health = app.database_health
        # In this order, a check that ends in between is not taken for one that found nothing.
        return {"isChecking": health.is_checking, "problem": health.problem}

    return routes
