"""This runs in the model's process, before each token is sampled."""

import re
from typing import Any

# After a word, so that "3." in a list does not count.
SENTENCE_END = re.compile(r"[^\W\d]{2}[)\"'*]*[.!?。！？][)\"'*]*\s*$")
# By this share beyond the length, ending has overtaken the likeliest token.
GRACE = 0.25
LEAD = 5


def adjust(logits: Any, reply: list[int], tokens: Any, settings: dict[str, Any]) -> None:
    length = max(settings["tokens"], 1)
    if len(reply) < length or not SENTENCE_END.search(tokens.decode(reply[-6:])):
        return
    if tokens.decode(reply).count("```") % 2:  # inside code
        return
    end = max(tokens.end_ids, key=logits.__getitem__)
    urge = min((len(reply) - length) / (GRACE * length), 1)
    logits[end] += urge * (logits.max() + LEAD - logits[end])
