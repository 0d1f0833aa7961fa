"""The embedding request that OpenAI's and Ollama's APIs share."""

import asyncio
import threading
from typing import Annotated, Any

from fastapi import Request as HttpRequest
from pydantic import BeforeValidator, Field

from ..backends.embedder import Embedded
from ..client_requests.base import LenientBody, as_list
from ..errors import BadInput
from .request_runner import RequestRunner

MAX_TEXTS = 2048


def _as_texts(value: Any) -> Any:
    if isinstance(value, list) and any(isinstance(item, int | list) for item in value):
        raise ValueError(
            "must be text, not token ids. In LangChain, set check_embedding_ctx_length=False"
        )
    return as_list(value)


class EmbeddingRequest(LenientBody):
    """One or more texts to embed."""

    # Ignored, because there is only one embedding model. The response names it.
    model: str = ""
    input: Annotated[
        list[str],
        BeforeValidator(_as_texts, str | list[str]),
        Field(min_length=1, max_length=MAX_TEXTS),
    ]
    dimensions: int | None = None


async def embed(http: HttpRequest, body: EmbeddingRequest, runner: RequestRunner) -> Embedded:
    """Embeds the texts, unless the client leaves.

    Raises BadInput if `dimensions` is not the model's own size.
    """
    cancelled = threading.Event()
    # The body has been read, so the only message left to receive is the disconnect.
    disconnect = asyncio.ensure_future(http.receive())
    disconnect.add_done_callback(lambda _: cancelled.set())
    try:
        embedded = await runner.call(runner.app.embedder.embed, body.input, cancelled)
    finally:
        disconnect.cancel()
    size = embedded.vectors.shape[1]
    if body.dimensions not in (None, size):
        raise BadInput(f"dimensions must be {size} for this model.", "dimensions")
    return embedded
