"""Finds which of an export's messages a stored chat has, or once had.

Either side may have been edited since an earlier import. A message is matched by its id in the
source, or else by its content and its neighbours.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .portable import PortableChat, PortableMessage
from .tree import MessageTree

# Starts the origin of every message that an import has added.
IMPORTED = "import:"


class Known(NamedTuple):
    """A message that has or had some content, and the time that it had with that content."""

    id: int
    created_at: float


class StoredChat:
    """A stored chat's messages, by every content that they have had."""

    def __init__(self, tree: MessageTree) -> None:
        self.messages = {message.id: message for message in tree.messages(traces=False)}
        self.origins = tree.origins(IMPORTED)
        self.imported_ids = set(self.origins.values())
        self._known: dict[str, set[Known]] = defaultdict(set)
        for message in self.messages.values():
            self._known[message.digest].add(Known(message.id, message.created_at))
        for message_id, digest, created_at in [*tree.former_contents(), *self._older_edits()]:
            self._known[digest].add(Known(message_id, created_at))

    def like(self, message: PortableMessage) -> list[Known]:
        """Returns the messages that have or had this content, deleted ones too, oldest first."""
        return sorted(self._known.get(message.digest, ()))

    def parent_of(self, message_id: int) -> int | None:
        return self.messages[message_id].parent_id

    def is_same_chat(self, portable: PortableChat) -> bool:
        """Returns whether they share a reply with its time, or most of their messages."""
        shared = 0
        for message in portable.after_greeting():
            time = message.created_at or portable.created_at
            if any(time in (None, known.created_at) for known in self.like(message)):
                if message.created_at and message.role == "assistant":
                    return True
                shared += 1
        return shared >= 2 and shared > min(len(self.messages), len(portable.messages)) / 2

    def _older_edits(self) -> Iterator[tuple[int, str, float]]:
        """Yields former contents as release 0.1.0 kept them: only as a copy beside the edit."""
        parent_ids = {message.parent_id for message in self.messages.values()}
        edits = {each.parent_id: each for each in self.messages.values() if each.details.edited}
        for copy in self.messages.values():
            edit = edits.get(copy.parent_id)
            is_copy = edit and edit.id < copy.id and copy.created_at < edit.created_at
            if edit and is_copy and copy.id not in parent_ids:
                yield edit.id, copy.digest, copy.created_at


class Matcher:
    """Pairs an export's messages, by their positions, with the ids of a stored chat."""

    def __init__(self, messages: Sequence[PortableMessage], stored: StoredChat) -> None:
        self._messages = messages
        self._stored = stored
        self._children: dict[int | None, list[int]] = defaultdict(list)
        for position, message in enumerate(messages):
            self._children[message.parent].append(position)
        self._repeats = Counter((message.digest, message.created_at) for message in messages)
        # None stands for a message that was deleted here without a record.
        self._ids: dict[int, int | None] = {}
        self._positions: dict[int, int] = {}

    def match(self) -> dict[int, int | None]:
        """Returns the stored id for each position, leaving out the messages that are new."""
        for position, message in enumerate(self._messages):
            message_id = self._stored.origins.get(f"{IMPORTED}{message.source_id}")
            if message.source_id and message_id:
                self._pair(position, message_id)
        self._match_by_content()
        for position in reversed(range(len(self._messages))):
            self._match_parent(position)
        return self._ids

    def _pair(self, position: int, message_id: int) -> None:
        self._ids[position] = message_id
        self._positions[message_id] = position

    def _match_by_content(self) -> None:
        """Walks down the export's tree, with the stored message that each level should follow."""
        stack: list[tuple[int | None, int | None]] = [(None, None)]
        while stack:
            parent, parent_id = stack.pop()
            # An edit leaves two messages with one content. The older one has the children.
            for position in sorted(self._children[parent], key=lambda p: not self._children[p]):
                message_id = self._ids.get(position) or self._find(position, parent_id)
                if message_id:
                    self._pair(position, message_id)
                is_deleted = message_id and message_id not in self._stored.messages
                # No stored message has the parent 0, so nothing follows a new message directly.
                stack.append((position, parent_id if is_deleted else message_id or 0))

    def _find(self, position: int, parent_id: int | None) -> int | None:
        """Returns a message with this content: the next one, or else the only one in the chat."""
        message = self._messages[position]
        stored = self._stored
        alike = stored.like(message)
        if message.source_id:
            alike = [known for known in alike if not self._has_source_id(known.id)]
        same_time = [known.id for known in alike if message.created_at in (None, known.created_at)]
        for message_id in (known.id for known in alike if known.id not in self._positions):
            if message_id in stored.messages:
                is_next = stored.parent_of(message_id) == parent_id
            else:
                is_next = message_id in same_time and message_id > (parent_id or 0)
            if is_next:
                return message_id
        places = {stored.parent_of(each) for each in same_time if each in stored.messages}
        if len(places) == 1 and self._repeats[message.digest, message.created_at] == 1:
            return next((each for each in same_time if each not in self._positions), None)
        return None

    def _has_source_id(self, message_id: int) -> bool:
        stored = self._stored
        return message_id in stored.imported_ids and place_origin(message_id) not in stored.origins

    def _match_parent(self, position: int) -> None:
        """Matches a message's unknown parent by what the message follows in the stored chat."""
        parent = self._messages[position].parent
        child = self._stored.messages.get(self._ids.get(position) or 0)
        if child is None or parent is None or parent in self._ids:
            return
        above = self._stored.messages.get(child.parent_id or 0)
        if above and above.role == self._messages[parent].role:
            # The source has edited it, and may have kept the old text as a version.
            old = self._positions.get(above.id)
            versions = self._children[self._messages[parent].parent]
            if old is None or (old in versions and not self._children[old]):
                self._pair(parent, above.id)
                return
        if child.id not in self._stored.imported_ids:
            self._match_unrecorded_deletions(parent, child.parent_id)

    def _match_unrecorded_deletions(self, last: int, above_id: int | None) -> None:
        """Marks a run of unknown messages as deleted, if the stored chat joins its two ends.

        Release 0.1.0 kept no record of a deletion.
        """
        run: list[int] = []
        position: int | None = last
        while position is not None and position not in self._ids:
            run.append(position)
            position = self._messages[position].parent
        if above_id == (None if position is None else self._ids[position]):
            self._ids |= dict.fromkeys(run)


def place_origin(message_id: int) -> str:
    """Returns the origin of an imported message that has no id in its source."""
    return f"{IMPORTED}#{message_id}"
