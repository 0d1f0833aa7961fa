"""The routes for remote servers in Settings. They accept API keys, and never return them."""

from fastapi import APIRouter

from ...app import App
from ...client_requests.base import Body
from ...library.models.remotes import RemoteServer
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import Admin


class NewServer(Body):
    url: str
    name: str = ""
    key: str = ""


class Refresh(Body):
    name: str
    key: str | None = None


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/remotes", route_class=ThreadedBodyRoute)

    @routes.get("")
    def servers(admin: Admin) -> list[Json]:
        app.remotes.check()
        return [
            {"name": s.name, "url": s.url, "hasKey": bool(s.key), "models": len(s.models)}
            for s in app.remotes.servers().values()
        ]

    @routes.post("")
    def add(admin: Admin, body: NewServer) -> None:
        app.model_service.servers.add(RemoteServer.from_url(body.url, body.name, body.key))

    @routes.post("/refresh")
    def refresh(admin: Admin, body: Refresh) -> None:
        app.model_service.servers.refresh(body.name, body.key)

    @routes.delete("")
    def remove(admin: Admin, name: str) -> None:
        app.model_service.servers.remove(name)

    return routes
