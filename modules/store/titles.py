"""Names a chat after its first words."""

import textwrap

TITLE_LENGTH = 60


def title_for(text: str) -> str:
    words = " ".join(text[: 20 * TITLE_LENGTH].split())
    # Text without spaces, as Chinese is, has no word to break at.
    shortened = textwrap.shorten(words[: 2 * TITLE_LENGTH], TITLE_LENGTH, placeholder="…")
    return shortened if len(shortened) > TITLE_LENGTH // 2 else words[:TITLE_LENGTH]
