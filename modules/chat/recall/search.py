"""Searches a chat's old messages for what bears on a new one."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, zip_longest

from ...documents.index import Hit, Index
from ...owners import Owner
from ...store.chats import ChatStore
from ...store.documents import Document
from ...store.records import Message
from ..prompt.turns import Turn
from .excerpts import Excerpt, OldMessages, message_texts
from .message_index import MessageIndex, text_digest
from .relevance import CANDIDATES, best_excerpts


def message_digest(message: Message) -> str:
    """Returns the hash by which a source names the message that it quotes."""
    return text_digest(f"{message.role} {message.text}")


class Recall:
    """Finds passages of old messages with the documents' search, and leads back to them."""

    def __init__(self, index: Index, chats: ChatStore) -> None:
        self.messages = MessageIndex(index, chats)
        self._index = index
        self._chats = chats
        # One prompt is built again and again: to read ahead, for the chart, and in each round.
        self._rank = lru_cache(maxsize=4)(index.rank)

    def search(
        self,
        owner: Owner,
        chat_id: str,
        old_turns: Sequence[Turn],
        recent_turns: Sequence[Turn],
        queries: Sequence[str],
    ) -> list[Excerpt]:
        """Returns the passages of the old turns that bear on the queries, best first.

        Recent turns are indexed too, so that they have their vectors by the time they are old.
        """
        texts = message_texts([*old_turns, *recent_turns])
        documents = self.messages.documents(owner, chat_id, texts)
        old_ids = {turn.message_id for turn in old_turns if not turn.is_pinned} & documents.keys()
        old_texts = {key: text for key, text in texts.items() if key in old_ids}
        candidates = tuple(documents[message_id] for message_id in old_texts)
        if not candidates:
            return []
        old = OldMessages(old_texts)
        rankings = [self._best(candidates, old, query) for query in queries]
        interleaved = filter(None, chain.from_iterable(zip_longest(*rankings)))
        return list(dict.fromkeys(chain.from_iterable(map(old.with_counterpart, interleaved))))

    def digests(self, owner: Owner, chat_id: str, message_ids: Sequence[int]) -> dict[int, str]:
        """Returns the digest of each of these messages that still exists, by its id."""
        with self._chats.opened(owner, chat_id) as (_, tree):
            messages = tree.messages(message_ids, traces=False)
        return {message.id: message_digest(message) for message in messages}

    def quoted_messages(self, owner: Owner, chat_id: str, reply_id: int) -> dict[str, int]:
        """Returns the ids of the messages that a reply's sources quote, by their digests.

        One that has since been edited or deleted is not among them.
        """
        with self._chats.opened(owner, chat_id) as (_, tree):
            reply = tree[reply_id]
            above = tree.branch(reply.parent_id)
        parts = [part for part in reply.parts if part.type == "sources"]
        quoted = {source.message_digest for part in parts for source in part.sources}
        ids = {message_digest(message): message.id for message in reversed(above)}
        return {digest: message_id for digest, message_id in ids.items() if digest in quoted}

    def _best(self, documents: tuple[Document, ...], old: OldMessages, query: str) -> list[Excerpt]:
        message_ids = {each.id: each.message_id for each in documents if each.message_id}
        hits: dict[Excerpt, Hit] = {}
        for hit in self._rank(documents, query, CANDIDATES):
            excerpt = old.excerpt(message_ids[hit.key[0]], hit.passage.text)
            if excerpt:
                hits.setdefault(excerpt, hit)
        return best_excerpts(hits, old, query, self._index.models())
