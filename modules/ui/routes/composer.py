"""What the composer does at the end of a chat, which may not be stored yet."""

from fastapi import APIRouter

from ...app import App
from ...chat.places import Place
from ...generation.generate import generate
from ...store.records import Role
from ...web.events import EventStream
from ...web.server import Caller
from ..live import draft
from ..views import Json
from .common import WithSettings, opened


class Composed(WithSettings):
    place: Place
    text: str = ""
    # The first words of the reply.
    start: str = ""


class Inserted(Composed):
    role: Role


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/composer")
    dialogue = app.dialogue

    @routes.post("/send")
    def send(caller: Caller, body: Composed) -> Json:
        app.load_obvious_model()
        chat_id = dialogue.send(caller, body.place, body.settings, body.text, body.start)
        return opened(app, caller, chat_id)

    @routes.post("/insert")
    def insert(caller: Caller, body: Inserted) -> Json:
        chat_id = dialogue.insert(caller, body.place, body.settings, body.role, body.text)
        return opened(app, caller, chat_id)

    @routes.post("/begin")
    def begin(caller: Caller, body: Composed) -> Json:
        return opened(app, caller, dialogue.begin(caller, body.place, body.settings))

    @routes.post("/impersonate")
    def impersonate(caller: Caller, body: Composed) -> EventStream:
        app.load_obvious_model()
        request = dialogue.impersonation(caller, body.place, body.settings, body.text)
        stream = generate(app.models, request).stream
        return EventStream(draft(stream), stream.cancel)

    @routes.post("/prompt")
    def next_prompt(caller: Caller, body: Composed) -> Json:
        prompt = dialogue.next_prompt(caller, body.place, body.settings, body.text, body.start)
        return {
            "text": prompt.text,
            "tokens": len(prompt.tokens),
            "format": prompt.format,
            "stops": prompt.stops,
            "droppedMessages": prompt.dropped_messages,
            "droppedExamples": prompt.dropped_examples,
            "lore": prompt.lore,
        }

    return routes
