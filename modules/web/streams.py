"""Reads several streams at once."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


async def merged(streams: Sequence[AsyncIterator[Item]]) -> AsyncIterator[tuple[int, Item]]:
    """Items as they come, each with the number of its stream."""
    if len(streams) == 1:  # spares a task for every token
        async for only in streams[0]:
            yield 0, only
        return
    pending = {asyncio.ensure_future(anext(stream, None)): i for i, stream in enumerate(streams)}
    try:
        while pending:
            for task in (await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED))[0]:
                index = pending.pop(task)
                if (item := task.result()) is not None:
                    yield index, item
                    pending[asyncio.ensure_future(anext(streams[index], None))] = index
    finally:
        for task in pending:
            task.cancel()
