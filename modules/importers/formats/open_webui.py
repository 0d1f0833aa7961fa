"""Reads Open WebUI's chats, either bare or in a wrapper with their title and times."""

import html
import re
from collections.abc import Iterator

from ...library.serialization import plain_keys
from ...store.records import ChatSettings
from ..chat_tree import ImportedTurn, Node, Transcript, digest, paragraphs, role_of
from ..fields import Fields
from ..parsed import ParsedChat, list_note

# Reasoning and tool calls are written into the reply, as collapsible HTML.
DETAILS = re.compile(
    r'<details\s+type="(reasoning|tool_calls|code_interpreter)"[^>]*>'
    r"\s*(?:<summary>[^<]*</summary>)?(.*?)(?:</details>\s*|\Z)",
    re.DOTALL,
)
QUOTE_MARK = re.compile(r"^> ?", re.MULTILINE)


def recognises(record: Fields) -> bool:
    wrapped = record.get("chat")
    if isinstance(wrapped, dict):
        return bool(plain_keys(wrapped).keys() & {"history", "messages"})
    history = record.get("history")
    has_tree = isinstance(history, dict) and "messages" in plain_keys(history)
    return has_tree or (record.has("messages") and record.has("models"))


def read(record: Fields) -> Iterator[ParsedChat]:
    chat = record.part("chat") if record.has("chat") else record
    history = chat.part("history")
    params = chat.part("params")
    transcript = Transcript(record.where)
    nodes = []
    for key, value in history.part("messages").raw.items():
        message = history.as_part(value, "each entry of messages")
        node_id = message.text("id") or key
        turn = _turn(message, node_id, transcript) if message.has("role", "content") else None
        parent_id = message.text("parentid")
        time = message.time("timestamp")
        nodes.append(Node(node_id, parent_id, turn, time))
    transcript.add_tree(nodes, history.text("currentid"))
    if not nodes:
        for message in chat.parts("messages"):
            transcript.append(_turn(message, message.text("id"), transcript))

    settings = [key for key, value in params.values.items() if value and key != "system"]
    transcript.notes += list_note("Its settings are left out", sorted(settings))
    # A chat that was saved by itself has an empty id, but its first message has one.
    roots = sorted(node.id for node in nodes if not node.parent_id)
    key = record.text("id") or chat.text("id")
    yield transcript.finish(
        f"open-webui:{key or digest(roots[:1] or transcript.opening())}",
        record.text("title") or chat.text("title"),
        has_id=bool(key),
        pinned=record.flag("pinned"),
        settings=ChatSettings(system_prompt=params.text("system") or chat.text("system")),
        created_at=record.time("created_at") or chat.time("timestamp"),
        updated_at=record.time("updated_at"),
    )


def _turn(message: Fields, message_id: str, transcript: Transcript) -> ImportedTurn:
    role = role_of(message, "role")
    text = message.text("content")
    thoughts = []
    for file in message.parts("files"):
        transcript.leave_out("image" if file.text("type") == "image" else "attachment")
    transcript.leave_out("cited source", len(message.entries("sources")))
    transcript.leave_out("error message", bool(message.get("error")))
    if role == "assistant":
        for kind, body in DETAILS.findall(text):
            if kind == "reasoning":
                thoughts.append(QUOTE_MARK.sub("", html.unescape(body)).strip())
            else:
                transcript.leave_out("tool call")
        text = DETAILS.sub("", text)
        output = message.parts("output")
        text = text or _output_text(output, "message")
        thoughts = thoughts or [_output_text(output, "reasoning")]
        text = paragraphs([text, message.part("merged").text("content")])
    model = message.text("model")
    time = message.time("timestamp")
    turn = ImportedTurn(role, text, paragraphs(thoughts), model, time, message_id)
    return turn.with_reasoning_split()


def _output_text(output: list[Fields], kind: str) -> str:
    """Returns the text of the items of one type. Newer versions store a reply as such a list."""
    items = (item for item in output if item.text("type") == kind)
    return paragraphs(
        part.text("text")
        for item in items
        for part in item.parts("content") or item.parts("summary")
    )
