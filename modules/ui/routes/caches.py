"""The routes that read a prompt ahead, and that show and clear the saved caches."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from ...app import App
from ...callbacks import Done
from ...chat.cursor import ChatCursor
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import Admin, CurrentOwner
from .common import WithSettings, events_until_disconnect


class NextPrompt(WithSettings):
    cursor: ChatCursor = Field(alias="place")
    text: str = ""
    may_load: bool = True


def router(app: App) -> APIRouter:
    routes = APIRouter(route_class=ThreadedBodyRoute)

    @routes.post("/read-ahead")
    async def read_ahead(http: Request, caller: CurrentOwner, body: NextPrompt) -> Json:
        """Answers once the prompt has been read. Leaving early keeps what was read until then."""
        if not app.settings.reads_ahead:
            return {"isRead": False}
        stream = await run_in_threadpool(
            app.read_ahead.start, caller, body.cursor, body.settings, body.text, body.may_load
        )
        events = await events_until_disconnect(http, stream) if stream else []
        return {
            "isRead": any(isinstance(event, Done) and event.reason == "stop" for event in events)
        }

    @routes.get("/saved-caches")
    def saved_caches(admin: Admin) -> Json:
        return {"size": app.saved_caches.size(), "budget": app.saved_caches.budget_bytes}

    @routes.delete("/saved-caches")
    def clear(admin: Admin) -> None:
        app.saved_caches.clear()

    return routes
