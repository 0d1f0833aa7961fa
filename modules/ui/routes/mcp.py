"""The routes for MCP servers in Settings.

A server's command runs on this computer, so it can only be given from this computer.
"""

from fastapi import APIRouter, Request

from ...app import App
from ...client_requests.base import Body
from ...errors import AlreadyExists, Forbidden
from ...tools.mcp_config import McpServer
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import Admin
from ...web.security import is_local


class Named(Body):
    name: str


class NewServer(Named):
    target: str
    secret: str = ""


class Trust(Named):
    trusted: bool


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/mcp", route_class=ThreadedBodyRoute)

    @routes.get("")
    def servers(admin: Admin) -> list[Json]:
        return [
            {"name": name, "target": server.target, "trusted": server.trusted}
            for name, server in app.mcp.servers().items()
        ]

    @routes.post("")
    def add(request: Request, admin: Admin, body: NewServer) -> None:
        server = McpServer.from_target(body.target, body.secret)
        if server.command and not is_local(request):
            raise Forbidden("A command can only be given on the computer that Inglenook runs on.")
        name = body.name.strip()
        if name in app.toolboxes.names():
            raise AlreadyExists(f"There are tools named {name} already.", "name")
        app.mcp.add(body.name, server)

    @routes.post("/tools")
    def tools(admin: Admin, body: Named) -> list[Json]:
        found = app.mcp.connection(body.name, app.mcp.get(body.name)).tools()
        return [{"name": tool.name, "description": tool.description} for tool in found]

    @routes.post("/trust")
    def trust(admin: Admin, body: Trust) -> None:
        app.mcp.trust(body.name, body.trusted)

    @routes.delete("")
    def remove(admin: Admin, name: str) -> None:
        app.mcp.remove(name)

    return routes
