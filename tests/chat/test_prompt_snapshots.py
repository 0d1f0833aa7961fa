"""Whole prompts, byte for byte, from the routes that the page and programs call.

Where a prompt is meant to change, delete its file in snapshots/, run this test to write it again,
and read the difference.
"""

from dataclasses import replace
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from modules.api.server import build_api
from modules.ui.server import build_routes

from ..support.chatting import attach
from ..support.scripted import call, eventually

SNAPSHOTS = Path(__file__).parent / "snapshots"
CARD = {
    "name": "Ada",
    "description": "{{char}} keeps the harbour's books for {{user}}.",
    "personality": "exact",
    "scenario": "A quay at dusk.",
    "first_mes": "Good evening, {{user}}.",
    "mes_example": "<START>\n{{char}}: One.\n<START>\n{{char}}: Two.",
    "system_prompt": "{{original}} No rounding.",
    "post_history_instructions": "Answer in figures.",
    "extensions": {"depth_prompt": {"prompt": "{{char}} is tired.", "depth": 2}},
}
LOREBOOK = {
    "name": "Sea",
    "entries": [
        {"keys": ["tide"], "content": "The tide turns at six."},
        {"keys": ["anchor"], "content": "The anchor is rusty.", "position": "after_char"},
        {"keys": ["whale"], "content": "No whale comes here."},
    ],
}
ROLEPLAY = {"persona": "Bo", "lorebooks": ["Sea"], "system_prompt": "Be kind."}
LOG = "\n\n".join(f"On day {day}, boat {day * 7} landed {day * 3} crates." for day in range(90))


class Client:
    def __init__(self, app, launcher):
        options = {"base_url": "http://localhost", "client": ("127.0.0.1", 1)}
        self.app = app
        self.launcher = launcher
        self.page = TestClient(build_routes(app), **options)
        self.api = TestClient(build_api(app), **options)
        self.cursor = {}
        persona = {"name": "Bo", "description": "{{user}} is a sailor."}
        for kind, fields in [("characters", CARD), ("lorebooks", LOREBOOK), ("personas", persona)]:
            self.page.post(f"/page/{kind}/item", json={"fields": fields}).raise_for_status()

    def send(self, text, settings, character=None, **more):
        body = {
            "text": text,
            "settings": settings,
            "place": self.cursor or {"character": character},
        }
        chat = self.page.post("/page/composer/send", json=body | more).raise_for_status().json()
        self.cursor = {"chat_id": chat["id"]}
        eventually(lambda: '"streaming"' not in self.page.get(f"/page/chats/{chat['id']}").text)


def character_and_lore(client):
    client.send("When is the tide?", ROLEPLAY, "Ada")
    client.send("And the anchor?", ROLEPLAY, start="Well, ")


def other_modes(client):
    for mode in ("chat", "chat-instruct"):
        client.send("When is the tide?", ROLEPLAY | {"mode": mode}, "Ada")


def long_chat(client):
    settings = ROLEPLAY | {"summarises": False, "recalls": False}
    for number in range(24):
        client.send(f"Question {number} of the tide: " + "why " * 20, settings, "Ada")
    del client.launcher.requests[:-6]


def documents(client):
    attach(client.app, "log.txt", LOG.encode(), "Logs")
    note = attach(client.app, "note.txt", b"The key is under the anchor.")
    client.send("What did boat 350 land?", {"collections": ["Logs"]}, documents=[note])
    client.send("And the key?", {"collections": ["Logs"]})


def tools(client):
    backend = client.launcher.backends[-1]
    backend.info = replace(backend.info, context_length=3000)
    attach(client.app, "log.txt", LOG.encode(), "Logs")
    client.launcher.first = [
        ["Let me see.", *call("calculate", expression="6*7")],
        call("search_documents", query="boat 350"),
    ]
    settings = {"collections": ["Logs"], "toolboxes": ["Calculator", "Document search"]}
    client.send("What did boat 350 land, and what is 6*7?", settings)


def programs(client):
    messages = [{"role": "user", "content": "When is the tide?"}]
    history = {"internal": [[f"Question {number}", "Answer " * 20] for number in range(30)]}
    for path, body in {
        "/v1/chat/completions": {"messages": messages, "character": "Ada", "name1": "Cy"},
        "/v1/messages": {"messages": messages, "system": "Be kind.", "max_tokens": 9},
        "/api/chat": {"messages": messages, "tools": [{"function": {"name": "tide"}}]},
        "/api/v1/chat": {"user_input": "And now?", "history": history, "character": "Ada"},
    }.items():
        client.api.post(path, json=body).raise_for_status()


@pytest.mark.parametrize(
    "scenario", [character_and_lore, other_modes, long_chat, documents, tools, programs]
)
def test_the_prompts_are_as_recorded(scenario, app, launcher):
    scenario(Client(app, launcher))
    prompts = ["".join(map(chr, request.prompt)) for request in launcher.requests]
    sent = "".join(f"{prompt}<end of prompt>\n\n" for prompt in prompts)
    snapshot = SNAPSHOTS / f"{scenario.__name__}.txt"
    if not snapshot.exists():
        snapshot.write_text(sent, encoding="utf-8")
        pytest.fail(f"{snapshot.name} was missing, and has been written. Read it.")
    assert sent == snapshot.read_text(encoding="utf-8")
