"""Turns a prompt and its breakdown into the JSON that View the prompt draws."""

from dataclasses import asdict

from ..chat.prompt.breakdown import LABELS, Breakdown, messages_of
from ..types import Json


def prompt_view(breakdown: Breakdown) -> Json:
    prompt = breakdown.prompt
    return {
        "text": prompt.text,
        "tokens": len(prompt.tokens),
        "isEstimate": breakdown.is_estimate,
        "parts": [{**asdict(part), "label": LABELS[part.kind]} for part in breakdown.parts],
        "replyRoom": breakdown.reply_room,
        "free": breakdown.free,
        "contextLength": breakdown.context_length,
        "format": prompt.format,
        "stops": prompt.stops,
        "droppedMessages": len(
            messages_of([turn for turn in prompt.old_turns if not turn.is_pinned])
        ),
        "droppedExamples": prompt.dropped_examples,
        "remark": prompt.remark,
        "lore": prompt.lore,
    }
