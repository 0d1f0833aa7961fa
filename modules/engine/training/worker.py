"""The entry point of the worker that trains an adapter."""

import logging
import threading

from safetensors import SafetensorError

from ...callbacks import Failed
from ...errors import InglenookError, ModelTooLarge, StorageFailed, is_out_of_memory, summarise
from ..worker.startup import begin
from .messages import Train

# The module's own name is __main__ here.
log = logging.getLogger(__package__)

OUT_OF_MEMORY = (
    "Training ran out of memory. Close other programs and try again, or start anew with a lower "
    "maximum length or a smaller model."
)


def user_error(error: Exception) -> InglenookError:
    if isinstance(error, InglenookError):
        return error
    if is_out_of_memory(error):
        return ModelTooLarge(OUT_OF_MEMORY)
    if isinstance(error, OSError | SafetensorError):
        return StorageFailed(f"A checkpoint could not be saved or read: {summarise(error)}.")
    return InglenookError(
        f"Training failed: {summarise(error)}. Another device or precision may work."
    )


def main() -> None:
    channel, request, listener = begin()
    assert isinstance(request, Train)
    stopping = threading.Event()
    listener.handle = lambda _: stopping.set()
    try:
        from .training import train  # slow, so the listener starts first

        channel.send(train(request, channel.send, stopping))
    except Exception as error:
        log.debug("Training failed", exc_info=True)
        channel.send(Failed(user_error(error)))
    listener.join()


if __name__ == "__main__":
    main()
