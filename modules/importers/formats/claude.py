"""Reads Claude's export. Newer ones name each message's parent; older ones are a plain list."""

from collections.abc import Iterator

from ..chat_tree import ImportedTurn, Node, Transcript, digest, fenced, paragraphs, role_of
from ..fields import Fields
from ..parsed import ParsedChat

# The tools whose input is a document that the user was shown, and the field that holds it.
DOCUMENT_TOOLS = {"artifacts": "content", "create_file": "file_text"}


def recognises(record: Fields) -> bool:
    return record.has("chat_messages")


def read(record: Fields) -> Iterator[ParsedChat]:
    transcript = Transcript(record.where)
    messages = record.parts("chat_messages")
    is_tree = any(message.get("parent_message_uuid") for message in messages)
    nodes: list[Node] = []
    for index, message in enumerate(messages):
        previous = nodes[-1].id if nodes else ""
        parent_id = message.text("parent_message_uuid") if is_tree else previous
        turn = _turn(message, record.text("model"), transcript)
        nodes.append(Node(message.text("uuid") or str(index), parent_id, turn, turn.created_at))
    transcript.add_tree(nodes, record.text("current_leaf_message_uuid"))
    key = record.text("uuid") or digest(record.time("created_at"), transcript.opening())
    yield transcript.finish(
        f"claude:{key}",
        record.text("name"),
        has_id=bool(record.text("uuid")),
        pinned=record.flag("is_starred"),
        created_at=record.time("created_at"),
        updated_at=record.time("updated_at"),
    )


def _turn(message: Fields, model: str, transcript: Transcript) -> ImportedTurn:
    blocks = message.parts("content")
    reasoning = paragraphs(block.text("thinking") for block in blocks)
    text = paragraphs([_block_text(block, transcript) for block in blocks])
    # Where there are blocks, `text` is all of them run together, thinking included.
    if not (text or reasoning):
        text = message.text("text")
    attachments = message.parts("attachments")
    documents = [
        transcript.attachment_text(
            attachment.text("file_name"), attachment.text("extracted_content")
        )
        for attachment in attachments
    ]
    names = {attachment.text("file_name") for attachment in attachments}
    files = message.parts("files") or message.parts("files_v2")
    transcript.leave_out("attachment", sum(file.text("file_name") not in names for file in files))
    role, time = role_of(message, "sender"), message.time("created_at")
    text = paragraphs([text, *documents])
    return ImportedTurn(role, text, reasoning, model, time, message.text("uuid"))


def _block_text(block: Fields, transcript: Transcript) -> str:
    """Returns the text of a content block, or counts the block as left out."""
    kind = block.text("type")
    if kind == "tool_use":
        key = DOCUMENT_TOOLS.get(block.text("name"))
        if key:
            arguments = block.part("input")
            document = arguments.text(key)
            if document:
                return fenced(arguments.text("title", "path"), document, arguments.text("language"))
        transcript.leave_out("tool call")
    elif kind == "tool_result":
        transcript.leave_out("tool result", block.text("name") not in DOCUMENT_TOOLS)
    elif block.has("text"):
        return block.text("text")
    elif kind not in ("thinking", "token_budget"):
        transcript.leave_out("image" if kind == "image" else f"{kind or 'unknown'} block")
    return ""
