"""Keeps an edited summary when the message that holds it is deleted."""

from dataclasses import dataclass

from ...store.records import Message, Summary
from ...store.summaries import set_summaries
from ...store.tree import MessageTree


@dataclass(frozen=True)
class Handover:
    """An edited summary that has been moved to another message, and what that had before."""

    message_id: int
    text: str
    replaced: Summary | None


def hand_over_edit(tree: MessageTree, deleted: Message, child_ids: list[int]) -> Handover | None:
    """Moves a deleted message's edited summary to its nearest neighbour, as a stale one."""
    edit = deleted.details.edited_summary
    if not edit:
        return None
    neighbours = [*reversed(tree.branch(deleted.parent_id)), *tree.messages(child_ids)]
    # An empty message reaches no prompt, and so its summary would not.
    heirs = [message for message in neighbours if message.text and message.state != "streaming"]
    if not heirs:
        return None
    replaced = heirs[0].details.edited_summary
    text = f"{replaced.text}\n\n{edit.text}" if replaced else edit.text
    set_summaries(tree, heirs[0].id, edited_summary=Summary(text=text, digest=""))
    return Handover(heirs[0].id, text, replaced)


def undo_handover(tree: MessageTree, handover: Handover) -> None:
    """Takes the summary from the neighbour again, unless it has been edited there since."""
    for heir in tree.messages([handover.message_id], traces=False):
        edit = heir.details.edited_summary
        if edit and edit.text == handover.text:
            set_summaries(tree, heir.id, edited_summary=handover.replaced)
