"""Chats and their messages."""

from typing import Annotated

from fastapi import APIRouter, Query

from ...app import App
from ...owners import Owner
from ...store.records import ChatSettings
from ...web.events import EventStream
from ...web.server import Body, Caller
from ..live import already_finished, follow
from ..views import Json, chat_view, message_view

MESSAGE = "/{chat_id}/messages/{message_id}"


class WithSettings(Body):
    settings: ChatSettings


class WithText(WithSettings):
    text: str


class NewChat(WithText):
    character: str | None = None


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/chats")
    chats = app.chats

    def view(caller: Owner, chat_id: str) -> Json:
        return chat_view(chats.open(caller, chat_id))

    @routes.get("")
    def recent(caller: Caller, limit: Annotated[int, Query(ge=1, le=10**6)]) -> list[Json]:
        found = chats.recent(caller, limit)
        return [chat.model_dump(include={"id", "title", "updated_at"}) for chat in found]

    @routes.post("")
    def start(caller: Caller, body: NewChat) -> Json:
        character = app.characters(caller).load(body.character) if body.character else None
        app.load_obvious_model()
        return view(caller, chats.start(caller, body.text, character, body.settings).id)

    @routes.get("/{chat_id}")
    def open_chat(caller: Caller, chat_id: str) -> Json:
        return view(caller, chat_id)

    @routes.delete("/{chat_id}")
    def delete(caller: Caller, chat_id: str) -> None:
        chats.delete(caller, chat_id)

    @routes.post("/{chat_id}/settings")
    def configure(caller: Caller, chat_id: str, body: WithSettings) -> None:
        chats.configure(caller, chat_id, body.settings)

    @routes.post(MESSAGE + "/answer")
    def send(caller: Caller, chat_id: str, message_id: int, body: WithText) -> Json:
        app.load_obvious_model()
        chats.send(caller, chat_id, message_id, body.text, body.settings)
        return view(caller, chat_id)

    @routes.post(MESSAGE + "/edit")
    def edit(caller: Caller, chat_id: str, message_id: int, body: WithText) -> Json:
        app.load_obvious_model()
        chats.edit(caller, chat_id, message_id, body.text, body.settings)
        return view(caller, chat_id)

    @routes.post(MESSAGE + "/retry")
    def retry(caller: Caller, chat_id: str, message_id: int, body: WithSettings) -> Json:
        app.load_obvious_model()
        chats.retry(caller, chat_id, message_id, body.settings)
        return view(caller, chat_id)

    @routes.post(MESSAGE + "/show")
    def show_version(caller: Caller, chat_id: str, message_id: int) -> Json:
        chats.show_version(caller, chat_id, message_id)
        return view(caller, chat_id)

    @routes.post(MESSAGE + "/stop")
    def stop(caller: Caller, chat_id: str, message_id: int) -> None:
        if reply := chats.live_reply(caller, chat_id, message_id):
            reply.stop()

    @routes.get(MESSAGE + "/events")
    def events(caller: Caller, chat_id: str, message_id: int) -> EventStream:
        if reply := chats.live_reply(caller, chat_id, message_id):
            return EventStream(follow(reply, app.models, show_text=app.settings.stream))
        message = chats.open(caller, chat_id).tree[message_id]
        return EventStream(already_finished(message_view(message)))

    return routes
