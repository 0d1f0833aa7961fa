"""Follows a growing reply for one page, sending only the blocks that changed."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict

from ..callbacks import Progress
from ..chat.replies import Reply
from ..generation.manager import ModelManager
from .markdown import GrowingMarkdown
from .views import Json, message_view

FRAME_SECONDS = 0.05
# Rest this many times as long as a frame took, so that drawing never starves the model of CPU.
REST_FACTOR = 20
LIVE_DETAILS = {
    "context_length",
    "context_starts_at",
    "prompt_tokens",
    "completion_tokens",
    "tokens_per_second",
}


async def follow(reply: Reply, models: ModelManager, show_text: bool) -> AsyncIterator[Json]:
    markdown = GrowingMarkdown()
    shown = None
    while (message := reply.message).state == "streaming":
        progress = reply.progress
        if message.details.model is None:
            progress = progress or models.status().progress
        elif message.text and not show_text:
            progress = Progress("Writing")
        cost = 0.0
        if shown != (current := (message.details, message.text, progress)):
            shown, started = current, time.thread_time()
            kept, blocks = markdown.update(message.text if show_text else "")
            cost = time.thread_time() - started
            yield {
                "kept": kept,
                "blocks": blocks,
                "progress": progress and asdict(progress),
                "details": message.details.model_dump(include=LIVE_DETAILS),
            }
        await asyncio.sleep(min(max(FRAME_SECONDS, cost * REST_FACTOR), 1))
    yield {"message": message_view(message)}


async def already_finished(view: Json) -> AsyncIterator[Json]:
    yield {"message": view}
