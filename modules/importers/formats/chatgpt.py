"""Reads ChatGPT's export. Each conversation is a tree, in which a reply may be many nodes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...errors import BadInput
from ...library.serialization import parse_json
from ...store.records import ChatSettings
from ..chat_tree import ImportedTurn, Node, Transcript, digest, fenced, paragraphs, role_of
from ..fields import Fields
from ..parsed import ParsedChat

# Citations and cards are written between private-use characters, which only ChatGPT can show.
WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201")
SPAN_MARK = re.compile("[\ue203\ue204\ue206]")
# The first reasoning models gave their thoughts as the output of this tool.
THINKING_TOOL = "a8km123"
NEW_CANVAS = "canmore.create_textdoc"


def recognises(record: Fields) -> bool:
    return record.has("mapping") and record.has("title", "current_node", "conversation_id")


def read(record: Fields) -> Iterator[ParsedChat]:
    reader = _Reader(Transcript(record.where))
    nodes = []
    for key, value in record.part("mapping").raw.items():
        node = record.as_part(value, "each entry of mapping")
        message = node.part("message")
        turn = reader.turn(message) if message.values else None
        node_id = node.text("id") or key
        if turn:
            turn = replace(turn, id=node_id)
        nodes.append(Node(node_id, node.text("parent"), turn, message.time("create_time")))
    transcript = reader.transcript
    transcript.add_tree(nodes, record.text("current_node"), join_replies=True)
    key = record.text("conversation_id", "id")
    yield transcript.finish(
        f"chatgpt:{key or digest(record.time('create_time'), transcript.opening())}",
        record.text("title"),
        has_id=bool(key),
        pinned=record.flag("is_starred") or bool(record.get("pinned_time")),
        settings=ChatSettings(system_prompt=paragraphs(dict.fromkeys(reader.instructions))),
        created_at=record.time("create_time"),
        updated_at=record.time("update_time"),
    )


class _Reader:
    """Converts one conversation's messages to turns, and collects its custom instructions."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.instructions: list[str] = []

    def turn(self, message: Fields) -> ImportedTurn | None:
        """Returns the turn for a message, or None if the message has nothing to show."""
        author = message.part("author")
        content = message.part("content")
        metadata = message.part("metadata")
        kind = content.text("content_type")
        time = message.time("create_time")
        model = metadata.text("model_slug")
        if kind == "user_editable_context":
            self.instructions += _custom_instructions(content, metadata)
            return None
        if kind == "reasoning_recap":  # "Thought for 5 seconds"
            return None
        text = reasoning = ""
        if kind == "thoughts":
            steps = content.parts("thoughts")
            reasoning = paragraphs(
                step.text(key) for step in steps for key in ("summary", "content")
            )
        elif author.text("name") == THINKING_TOOL:
            reasoning = self._text(content)
        elif author.text("role") == "tool":
            self._text(content)  # counts its images as left out
            self.transcript.leave_out("tool result")
            return None
        elif message.text("recipient") not in ("", "all"):
            text = self._tool_call(message)
        else:
            return self._ordinary_turn(message)
        if not (text or reasoning):
            return None
        return ImportedTurn("assistant", text, reasoning, model, time)

    def _ordinary_turn(self, message: Fields) -> ImportedTurn | None:
        content = message.part("content")
        metadata = message.part("metadata")
        role = role_of(message.part("author"), "role")
        text = self._text(content)
        files = metadata.parts("attachments")
        documents = [file for file in files if not file.text("mime_type").startswith("image/")]
        self.transcript.leave_out("attachment", len(documents))
        if metadata.flag("is_visually_hidden_from_conversation"):
            self.transcript.leave_out("hidden message", bool(text.strip()))
            return None
        # A question that was only a picture keeps its place between the replies.
        if not text.strip() and role != "user":
            return None
        if role == "assistant":
            text = self._with_links(text, metadata)
        return ImportedTurn(
            role, text, "", metadata.text("model_slug"), message.time("create_time")
        )

    def _text(self, content: Fields) -> str:
        """Returns the text of a message's content, and counts the parts that are left out."""
        kind = content.text("content_type")
        if kind == "code":
            language = content.text("language").replace("unknown", "")
            code = content.text("text")
            return fenced("", code, language) if code else ""
        if kind == "model_editable_context":
            self.transcript.leave_out("saved memory list", bool(content.get("model_set_context")))
        elif not content.has("parts", "text", "result"):
            self.transcript.leave_out(f"{kind or 'unknown'} block", bool(content.values))
        texts = [content.text("text", "result")]
        for part in content.entries("parts"):
            if not isinstance(part, dict):
                texts.append(content.as_text(part, "each entry of parts"))
                continue
            piece = content.as_part(part, "parts")
            if piece.has("text"):  # as in voice chats
                texts.append(piece.text("text"))
            else:
                is_image = "image" in piece.text("content_type")
                self.transcript.leave_out("image" if is_image else "recording")
        return paragraphs(texts)

    def _tool_call(self, message: Fields) -> str:
        """Returns what a call wrote into a canvas. Other tool calls are counted as left out."""
        if message.text("recipient") == NEW_CANVAS:
            content = message.part("content")
            arguments = content.text("text") or self._text(content)
            try:
                canvas = message.as_part(parse_json(arguments, message.where), NEW_CANVAS)
            except BadInput:  # it was stopped halfway
                return fenced("", arguments)
            language = canvas.text("type").partition("/")[2]
            return fenced(canvas.text("name"), canvas.text("content"), language)
        self.transcript.leave_out("tool call")
        return ""

    def _with_links(self, text: str, metadata: Fields) -> str:
        """Replaces ChatGPT's citation markers with their Markdown links."""
        if not WIDGET.search(text):
            return text
        references = metadata.parts("content_references")
        links = {reference.text("matched_text"): reference.text("alt") for reference in references}

        def link(widget: re.Match[str]) -> str:
            self.transcript.leave_out("citation", not links.get(widget[0]))
            return links.get(widget[0], "")

        return SPAN_MARK.sub("", WIDGET.sub(link, text))


def _custom_instructions(content: Fields, metadata: Fields) -> list[str]:
    """Returns the user's custom instructions.

    The metadata is preferred, because it has the user's own words without ChatGPT's around them.
    """
    own_words = metadata.part("user_context_message_data")
    return [
        own_words.text("about_user_message") or content.text("user_profile"),
        own_words.text("about_model_message") or content.text("user_instructions"),
    ]
