"""The route that leads from recalled sources to their messages."""

from fastapi import APIRouter

from ...app import App
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner
from .common import MESSAGE_PATH


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/chats" + MESSAGE_PATH, route_class=ThreadedBodyRoute)

    @routes.get("/recalled")
    def quoted_messages(caller: CurrentOwner, chat_id: str, message_id: int) -> dict[str, int]:
        return app.recall.quoted_messages(caller, chat_id, message_id)

    return routes
