"""Chats and messages in the form that the page's scripts draw."""

from typing import Any

from ..chat.service import OpenChat
from ..store.records import Message
from .markdown import render_blocks

Json = dict[str, Any]


def chat_view(opened: OpenChat) -> Json:
    chat, tree = opened.chat, opened.tree
    return {
        "id": chat.id,
        "title": chat.title,
        "character": chat.character,
        "settings": chat.settings,
        "messages": [
            {**message_view(message), "versions": [v.id for v in tree.versions(message)]}
            for message in tree.branch(chat.head_id)
        ],
    }


def message_view(message: Message) -> Json:
    # The text of a growing reply comes through its event stream.
    text = "" if message.state == "streaming" else message.text
    return {
        "id": message.id,
        "role": message.role,
        "state": message.state,
        "text": text,
        "blocks": render_blocks(text) if message.role == "assistant" else None,
        "canRetry": message.role == "assistant" and message.parent_id is not None,
        "details": message.details.model_dump(),
    }
