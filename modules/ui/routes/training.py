"""The route that exports a person's chats as training data."""

from typing import Literal

from fastapi import APIRouter, Response

from ...app import App
from ...lab.training.exports import preference_set, training_set
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner
from .common import download


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/training", route_class=ThreadedBodyRoute)
    examples = app.training.chats

    @routes.get("/export")
    def export(
        caller: CurrentOwner, form: Literal["chats", "preferences"] = "chats", chats: str = ""
    ) -> Response:
        """`chats` holds ids with commas between them. Without it, all saved chats are exported."""
        chat_ids = chats.split(",") if chats else [chat.id for chat in examples.choices(caller)]
        if form == "chats":
            data = training_set(examples.read(caller, chat_ids).examples)
            return download(data, "training set", ".jsonl")
        pairs = examples.preference_pairs(caller, chat_ids)
        return download(preference_set(pairs), "preference pairs", ".jsonl")

    return routes
