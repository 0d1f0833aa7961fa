"""A chat's messages as a tree: retries and edits are siblings, and a branch is a conversation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..errors import NotFound
from ..store.records import Message


class MessageTree:
    def __init__(self, oldest_first: Iterable[Message]) -> None:
        self._by_id = {message.id: message for message in oldest_first}
        self._children: dict[int | None, list[Message]] = defaultdict(list)
        for message in self._by_id.values():
            self._children[message.parent_id].append(message)

    def __getitem__(self, message_id: int) -> Message:
        if message_id not in self._by_id:
            raise NotFound("That message is not in this chat. Reload the page.")
        return self._by_id[message_id]

    def branch(self, last_id: int | None) -> list[Message]:
        """From the chat's first message to this one."""
        messages = []
        while last_id is not None:
            messages.append(self[last_id])
            last_id = messages[-1].parent_id
        return messages[::-1]

    def versions(self, message: Message) -> list[Message]:
        return self._children[message.parent_id]

    def subtree(self, message_id: int) -> Iterator[Message]:
        """This message, and all that follow from it."""
        unvisited = [self[message_id]]
        while unvisited:
            yield (message := unvisited.pop())
            unvisited += self._children[message.id]

    def newest_under(self, message_id: int) -> Message:
        return max(self.subtree(message_id), key=lambda message: message.id)
