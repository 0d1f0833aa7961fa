"""Finds where a long history may be cut, and shortens its tool results and images.

`ChatRenderer.render_within` chooses among the cuts.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby, takewhile

from ...errors import BadInput
from .turns import Turn, truncate_result

# Rough sizes in bytes: what a template adds around each turn, and what an image counts as.
TURN_OVERHEAD = 20
IMAGE_BYTES = 2000
# The newest user turn stays, unless the chat has gone on for more turns than this without one.
QUESTION_REACH = 4

NO_VISION = "This model cannot see images. Choose one that can, or leave the image out."
IMAGE_PLACEHOLDER = "(Here was an image, which you cannot see.)\n"
IMAGE_FOLLOWS = "(An image, which follows.)\n"
# It gives no number, so that it stays the same, and cached, when the cut line moves.
GAP = Turn("system", "(Some messages are left out here.)")


def cut_points(turns: Sequence[Turn], context_length: int) -> dict[int, int]:
    """Returns the turns at which the history may start, each with the bytes from there on.

    They lie about a quarter of a context apart. They are counted from the chat's beginning, so they
    stay put as it grows, and most follow-ups find the start of their prompt in the prefix cache.
    """
    offsets = list(accumulate(map(_rough_size, turns), initial=0))
    last_cut = _last_cut(turns)
    cuts = [0]
    for index, turn in enumerate(turns[:last_cut]):
        # A cut falls at a user's turn, unless the model has gone on by itself for a long time.
        distance = context_length if turn.role == "user" else 2 * context_length
        if turn.role != "tool" and offsets[index] - offsets[cuts[-1]] >= distance:
            cuts.append(index)
    return {cut: offsets[-1] - offsets[cut] for cut in (*cuts, last_cut)}


def pinned_with_gaps(old_turns: Sequence[Turn]) -> list[Turn]:
    """Returns the pinned turns, with a note wherever turns are left out after one.

    System turns at the start get none, as a system prompt does not.
    """
    start = list(takewhile(lambda turn: turn.is_pinned and turn.role == "system", old_turns))
    kept: list[Turn] = []
    for is_pinned, run in groupby(old_turns[len(start) :], lambda turn: turn.is_pinned):
        if is_pinned:
            kept += run
        elif kept:
            kept.append(GAP)
    return start + kept


def truncate_tool_results(turns: Sequence[Turn], max_characters: int) -> list[Turn]:
    return [
        replace(turn, text=truncate_result(turn.text, max_characters))
        if turn.role == "tool"
        else turn
        for turn in turns
    ]


def without_images(turns: Sequence[Turn]) -> list[Turn]:
    """Puts a note in the place of each image. A new question about an image is refused."""
    # Agents also pass on a tool's image in a message of the user's, after the tool's result.
    is_from_tool = any(turn.role == "tool" for turn in turns[-2:])
    if turns[-1].images and not is_from_tool:
        raise BadInput(NO_VISION, "images")
    return [
        replace(turn, text=IMAGE_PLACEHOLDER * len(turn.images) + turn.text, images=())
        for turn in turns
    ]


def with_tool_images_from_user(turns: Sequence[Turn]) -> list[Turn]:
    """Moves the images of each run of tool results into a user's turn after it.

    Few templates and servers take an image in a tool's turn.
    """
    moved: list[Turn] = []
    for is_result, run in groupby(turns, lambda turn: turn.role == "tool"):
        group = list(run)
        images = tuple(image for turn in group for image in turn.images)
        if not (is_result and images):
            moved += group
            continue
        for turn in group:
            moved.append(
                replace(turn, text=IMAGE_FOLLOWS * len(turn.images) + turn.text, images=())
            )
        moved.append(Turn("user", "(From the tool's result.)", images=images))
    return moved


def _rough_size(turn: Turn) -> int:
    return len(turn.text.encode()) + TURN_OVERHEAD + IMAGE_BYTES * len(turn.images)


def _last_cut(turns: Sequence[Turn]) -> int:
    """Returns the index of the oldest turn that is never left out."""
    questions = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if questions:
        since_question = [turn for turn in turns[questions[-1] :] if not turn.calls]
        if len(since_question) <= QUESTION_REACH:
            return questions[-1]
    return max(len(turns) - 1, 0)
