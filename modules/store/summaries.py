"""Tells which of a branch's summaries still describe it."""

import hashlib
import json
from collections.abc import Sequence

from .records import Content, Message


def branch_digests(branch: Sequence[Content]) -> list[str]:
    """Returns, for each message, a hash of the branch up to it. Ids are no part of it."""
    running = hashlib.sha256()
    digests = []
    for message in branch:
        running.update(json.dumps([message.role, message.text]).encode())
        digests.append(running.hexdigest()[:32])
    return digests


def fresh_summaries(branch: Sequence[Message]) -> dict[int, str]:
    """Returns the texts of the summaries that are not stale, by the ids of their messages."""
    return {
        message.id: message.details.summary.text
        for message, digest in zip(branch, branch_digests(branch), strict=True)
        if message.details.summary and message.details.summary.digest == digest
    }
