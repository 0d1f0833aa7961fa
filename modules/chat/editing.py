"""Changing and deleting messages, in ways that can be taken back."""

from collections import OrderedDict
from dataclasses import dataclass

from ..errors import NotFound
from ..owners import Owner
from ..store.chats import ChatStore
from ..store.records import Content, Message, text_parts
from .dialogue import require_text
from .running import RunningReplies

REMEMBERED_DELETIONS = 100


@dataclass(frozen=True)
class Deletion:
    # The first is the one that was asked for.
    messages: list[Message]
    # Those that followed it, and now follow its parent.
    adopted_ids: list[int]
    head_id: int | None
    # The message that is now nearest to where it was.
    neighbour_id: int | None


class Editing:
    def __init__(self, store: ChatStore, running: RunningReplies) -> None:
        self._store = store
        self._running = running
        self._deletions: OrderedDict[tuple[str, int], Deletion] = OrderedDict()

    def revise(self, owner: Owner, chat_id: str, message_id: int, text: str) -> int:
        """A new version, and behind it a copy of what followed. Returns the version's id."""
        require_text(text)
        with self._store.opened(owner, chat_id) as (chat, tree):
            below = tree.subtree_ids(message_id)
            branch = tree.branch_ids(chat.head_id if chat.head_id in below else below[-1])
            old, *rest = self._running.freshest(tree.messages(branch[branch.index(message_id) :]))
            revised = Content(role=old.role, parts=text_parts(text, old.reasoning))
            new_ids = {earlier: earlier for earlier in branch}
            new_ids[old.id] = last_id = tree.append(old.parent_id, revised).id
            for message in rest:
                copy = tree.add(last_id, message.copied(new_ids), message.created_at)
                new_ids[message.id] = last_id = copy.id
            tree.set_head(last_id)
        self._running.stop(chat, below)
        return new_ids[message_id]

    def delete(self, owner: Owner, chat_id: str, message_id: int) -> Deletion:
        """One of several versions takes its branch along. A lone message leaves what follows."""
        with self._store.opened(owner, chat_id) as (chat, tree):
            parent_id = tree[message_id].parent_id
            others = [other for other in tree.child_ids(parent_id) if other != message_id]
            ids = tree.subtree_ids(message_id) if others else [message_id]
            messages = [message.stopped() for message in self._running.freshest(tree.messages(ids))]
            adopted_ids = [] if others else tree.child_ids(message_id)
            earlier = [other for other in others if other < message_id]
            neighbour_id = next(iter(earlier[-1:] or others or adopted_ids), parent_id)
            tree.move(adopted_ids, parent_id)
            tree.remove(ids)
            if chat.head_id in ids:
                tree.set_head(neighbour_id and tree.subtree_ids(neighbour_id)[-1])
            deletion = Deletion(messages, adopted_ids, chat.head_id, neighbour_id)
            self._deletions[chat.id, message_id] = deletion
            if len(self._deletions) > REMEMBERED_DELETIONS:
                self._deletions.popitem(last=False)
        self._running.stop(chat, ids)
        return deletion

    def restore(self, owner: Owner, chat_id: str, message_id: int) -> None:
        with self._store.opened(owner, chat_id) as (chat, tree):
            if not (deletion := self._deletions.get((chat.id, message_id))):
                raise NotFound("That deletion can no longer be undone.")
            parent_id = deletion.messages[0].parent_id
            if parent_id and not tree.messages([parent_id]):
                raise NotFound("The message before it is deleted too. Undo that first.")
            tree.put_back(deletion.messages)
            following = set(tree.child_ids(parent_id))
            tree.move([id_ for id_ in deletion.adopted_ids if id_ in following], message_id)
            below = tree.subtree_ids(message_id)
            if chat.head_id not in below:
                tree.set_head(deletion.head_id if deletion.head_id in below else below[-1])
            del self._deletions[chat.id, message_id]
