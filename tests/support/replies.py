"""Parses a written reply as the output processor does, cut into pieces of any size."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from modules.callbacks import ToolCall, ToolCallDelta
from modules.generation.output.reasoning import ReasoningSplitter, left_open
from modules.generation.output.reply_parser import ReplyParser


@dataclass
class Reply:
    text: str = ""
    # Each call as its name and its arguments.
    calls: list = field(default_factory=list)
    reasoning: str = ""


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def parse(pieces, use, prompt="", is_whole=True):
    """Return the reply, after checking that each call's pieces add up to its arguments."""
    opened = left_open(prompt)
    parser = ReplyParser(ReasoningSplitter(opened.opening if opened else "", prompt), use)
    parts = [parser.add(piece) for piece in pieces if not parser.has_ended]
    reply, streamed = Reply(), defaultdict(str)
    for reasoning, answer in [*parts, parser.finish(is_whole)]:
        reply.reasoning += reasoning
        for item in answer:
            if isinstance(item, ToolCallDelta):
                streamed[item.id] += item.arguments_text
            elif isinstance(item, ToolCall):
                assert json.loads(streamed.pop(item.id, item.arguments_text)) == item.arguments
                assert not streamed, "a call was announced, and another came"
                reply.calls.append((item.name, item.arguments))
            else:
                reply.text += item
    return reply
