"""The entry point of the worker that reads a model's config and tokenizer, and encodes examples.

It loads no weights. It runs the chat template itself, so its parent limits its time and memory.
"""

import logging
import queue

from ...callbacks import Failed
from ...engine.worker.startup import begin
from ...errors import BrokenModel, InglenookError, summarise

# The module's own name is __main__ here.
log = logging.getLogger(__package__)


def main() -> None:
    """Answers the first message with ModelFacts, and each DatasetRequest with a Dataset."""
    channel, request, listener = begin()
    # These are slow, so the listener starts first.
    import transformers

    from ...engine.training.model_facts import read_facts
    from ...engine.weights.checkpoint import Checkpoint
    from .dataset import DatasetRequest, build_dataset

    inbox: queue.SimpleQueue[DatasetRequest] = queue.SimpleQueue()
    listener.handle = inbox.put
    if not request.verbose:
        transformers.logging.set_verbosity_error()
    try:
        checkpoint = Checkpoint(request.path, request.options.trust_remote_code, request.scratch)
        tokenizer = checkpoint.reply_tokenizer()
        facts = read_facts(checkpoint, tokenizer, request.options)
        channel.send(facts)
        while True:
            channel.send(build_dataset(inbox.get(), tokenizer, facts.info, channel.send))
    except InglenookError as error:
        channel.send(Failed(error))
    except Exception as error:
        log.debug("Encoding failed", exc_info=True)
        channel.send(Failed(BrokenModel(f"{summarise(error)}.")))
    listener.join()


if __name__ == "__main__":
    main()
