"""Loads one model on one device configuration, and then serves the web process's requests."""

import gc
import logging
import queue
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from ...callbacks import Event, Failed, Progress
from ...errors import (
    OUT_OF_MEMORY,
    BrokenModel,
    GenerationFailed,
    InglenookError,
    is_out_of_memory,
    summarise,
)
from ...types import ModelInfo
from ...workers.channel import Channel
from ..core.disk.disk_cache import DiskCache
from ..core.disk.model_key import model_key
from ..core.loaded_model import LoadedModel
from ..core.scheduler import Scheduler
from ..runners.base import Floats, SavingRunner
from ..self_checks import trial_step
from .messages import (
    CallResult,
    CancelCall,
    Decode,
    DeviceConfigFailed,
    Encode,
    Generate,
    Load,
    ProcessLogits,
    Ready,
    Report,
    Trying,
)

log = logging.getLogger(__name__)

# A longer text takes seconds to tokenise, so it gets a thread apart from the listener.
LONG_TEXT_CHARACTERS = 500_000


class WorkerService:
    """Passes messages from the web process to the scheduler, and sends its events back."""

    def __init__(
        self, channel: Channel, model: LoadedModel, parallel: int, disk: DiskCache | None
    ) -> None:
        self._channel = channel
        self._model = model
        self._scheduler = Scheduler(model, parallel, disk=disk)
        self._inbox: queue.SimpleQueue[Generate | CancelCall] = queue.SimpleQueue()
        self._processed_logits: queue.SimpleQueue[Floats] = queue.SimpleQueue()
        self._long_texts = ThreadPoolExecutor(max_workers=1)

    def receive(self, message: Encode | Decode | Generate | CancelCall | ProcessLogits) -> None:
        """Answers a tokenizer request at once, and queues any other message for `run`.

        This runs on the listener thread, so that counting tokens never waits for a step.
        """
        if isinstance(message, ProcessLogits):
            self._processed_logits.put(message.logits)
        elif not isinstance(message, Encode | Decode):
            self._inbox.put(message)
        elif isinstance(message, Encode) and len(message.prompt_input.text) > LONG_TEXT_CHARACTERS:
            self._long_texts.submit(self._answer, message)
        else:
            self._answer(message)

    def _answer(self, message: Encode | Decode) -> None:
        try:
            value: list[int] | str
            if isinstance(message, Encode):
                value = self._model.encode(message.prompt_input)
            else:
                value = self._model.decode(message.tokens)
        except InglenookError as error:
            self._send_event(message.call_id, Failed(error))
        except Exception as error:
            problem = GenerationFailed(f"The tokenizer refused the text: {summarise(error)}.")
            self._send_event(message.call_id, Failed(problem))
        else:
            self._channel.send(CallResult(message.call_id, value))

    def run(self) -> None:
        """Runs the scheduler for ever, and handles the queued messages between its steps."""
        gc.freeze()  # or the collector walks all of torch and transformers between two tokens
        while True:
            while not self._scheduler.busy or not self._inbox.empty():
                match self._inbox.get():
                    case Generate(request_id, request, has_logits_processor):
                        if has_logits_processor:
                            processor = partial(self._process_logits, request_id)
                            request = replace(request, logits_processor=processor)
                        callback = partial(self._send_event, request_id)
                        self._scheduler.add(request_id, request, callback)
                    case CancelCall(request_id):
                        self._scheduler.cancel(request_id)
            if not self._step():
                # A failure can leave a GPU unusable. Then this raises, and the worker is replaced.
                trial_step(self._model.runner, self._model.tokenizer.probe)

    def _step(self) -> bool:
        """Runs one step, and returns whether it worked. If not, it aborts all running requests."""
        try:
            self._scheduler.step()
        except Exception as error:
            log.exception("A step failed")
            self._scheduler.abort_all(_user_error(error))
            return False
        return True

    def _process_logits(self, request_id: int, tokens: list[int], logits: Floats) -> Floats:
        self._channel.send(ProcessLogits(request_id, tokens, logits))
        return self._processed_logits.get()

    def _send_event(self, request_id: int, event: Event) -> None:
        self._channel.send(Report(request_id, event))


def _user_error(error: Exception) -> GenerationFailed:
    if is_out_of_memory(error):
        return GenerationFailed(OUT_OF_MEMORY)
    return GenerationFailed(f"The model failed: {summarise(error)}. Try again.")


def load(channel: Channel, request: Load) -> tuple[WorkerService, Ready] | None:
    """Loads the model on the best device configuration that is not in `request.avoid`.

    If that fails, this tells the web process why, and returns None.
    """
    try:
        load_weights = _load_folder if request.path.is_dir() else _load_gguf
        model, info = load_weights(channel, request)
        if request.options.draft_model:
            from ..draft_loader import with_draft_model

            model, info = with_draft_model(model, info, request.options, channel.send)
        disk = _disk_cache(request, model, info)
    except InglenookError as error:
        log.debug("Loading failed", exc_info=True)
        channel.send(Failed(BrokenModel(str(error), error.field)))
    except Exception as error:
        log.debug("Loading failed", exc_info=True)
        channel.send(DeviceConfigFailed(summarise(error), lasting=not is_out_of_memory(error)))
    else:
        service = WorkerService(channel, model, request.options.parallel, disk)
        return service, Ready(replace(info, can_read_ahead=model.can_resume))
    return None


def _disk_cache(request: Load, model: LoadedModel, info: ModelInfo) -> DiskCache | None:
    runner = model.runner
    if not (request.saved_caches and isinstance(runner, SavingRunner) and runner.cache_format):
        return None
    key = model_key(request.path, request.options, info, runner.cache_format)
    return DiskCache(request.saved_caches, runner, key)


# These import what they need, because torch and numba each take seconds and much memory.
def _load_gguf(channel: Channel, request: Load) -> tuple[LoadedModel, ModelInfo]:
    from ..fused_loader import gguf_device_config, load_gguf

    channel.send(Trying(gguf_device_config(request.path), passed_over=(), is_last=True))
    return load_gguf(request.path, request.options, channel.send)


def _load_folder(channel: Channel, request: Load) -> tuple[LoadedModel, ModelInfo]:
    import transformers

    from ..device import Machine, device_configs
    from ..loader import load_model
    from ..weights.checkpoint import Checkpoint

    if not request.verbose:
        transformers.logging.set_verbosity_error()
    checkpoint = Checkpoint(request.path, request.options.trust_remote_code, request.scratch)
    choices = device_configs(Machine.detect(), request.options, checkpoint.stored_dtype)
    untried = [choice for choice in choices if choice not in request.avoid]
    # The last choice is tried even if it has failed before, since nothing else is left.
    device_config = untried[0] if untried else choices[-1]
    position = choices.index(device_config)
    channel.send(Trying(device_config, tuple(choices[:position]), device_config == choices[-1]))
    channel.send(Progress("Loading weights"))
    return load_model(checkpoint, device_config, request.options, channel.send)
