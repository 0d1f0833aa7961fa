"""Measures a model's speed with a reply of its own, as scoring says nothing of decoding."""

import random
import string
import threading

from ...callbacks import TokenStream
from ...generation.models.handle import ModelHandle
from ...generation.models.reply_timing import ReplyTimer, ReplyTiming
from ...generation.scoring import follow
from ...params import Sampling
from ...types import BackendRequest

PROMPT_TOKENS = 512
REPLY_TOKENS = 32


def measure_speed(
    model: ModelHandle, cancelled: threading.Event
) -> tuple[float | None, float | None]:
    """Returns the tokens a second of prefill and of decoding, as far as the context allows."""
    # No cache holds random letters, and no draft can guess how they go on.
    text = " ".join(random.choices(string.ascii_letters, k=PROMPT_TOKENS))
    context = model.info.context_length
    reply_tokens = min(REPLY_TOKENS, context // 2)
    prompt = model.backend.encode(text, add_special_tokens=True)
    request = BackendRequest(
        prompt[: min(PROMPT_TOKENS, context - reply_tokens - 1)],
        Sampling(max_new_tokens=reply_tokens, seed=0, top_k=40),
        ignore_eos=True,
        cache_scope="speed",
    )
    timings = [ReplyTiming(None, None, 0)]
    stream = TokenStream()
    callback = ReplyTimer().watch(timings.append, request, stream.put)
    for _ in follow(model, request, stream, callback, cancelled):
        pass
    prefill, decode = timings[-1].prefill_seconds, timings[-1].decode_seconds
    return (1 / prefill if prefill else None), (1 / decode if decode else None)
