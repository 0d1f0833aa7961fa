"""The web process's end of a worker that has loaded a model on Inglenook's own engine."""

import itertools
import logging
import pickle
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from ...callbacks import Callback, Cancel, Done, Failed
from ...engine.worker.messages import (
    CallResult,
    CancelCall,
    Decode,
    Encode,
    Generate,
    ProcessLogits,
    Report,
)
from ...jobs import call_in_thread
from ...types import BackendRequest, Image, LogitsProcessor, ModelInfo, PromptInput
from ...workers.client import WorkerClient, crash_message
from ..base import UNLOADED
from ..watchdog import Watchdog

log = logging.getLogger(__name__)


class NativeBackend:
    """Sends numbered calls to the worker, whose `WorkerService` answers them in any order."""

    def __init__(self, worker: WorkerClient, info: ModelInfo) -> None:
        self.worker = worker
        self.info = info
        self._call_ids = itertools.count()
        self._lock = threading.Lock()
        self._receivers: dict[int, Callable[[Any], None]] = {}
        self._closing = False
        self._close_reason: str | None = None
        # A worker that hangs reads nothing, so writing to it could block a cancel or the listener.
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._send_outbox, name="worker-sender", daemon=True).start()
        probe = partial(call_in_thread, lambda: self.encode("", add_special_tokens=False))
        self._watchdog = Watchdog(worker, probe)
        self._listener = threading.Thread(target=self._listen, name="worker-listener", daemon=True)
        self._listener.start()

    @property
    def alive(self) -> bool:
        return self._close_reason is None and self.worker.alive

    @property
    def resident_bytes(self) -> int:
        return self.worker.resident_bytes

    def encode(
        self, text: str, add_special_tokens: bool, images: Sequence[Image] = ()
    ) -> list[int]:
        prompt_input = PromptInput(text, add_special_tokens, tuple(images))
        return list(self._call_and_wait(Encode(next(self._call_ids), prompt_input)))

    def decode(self, tokens: list[int]) -> str:
        return str(self._call_and_wait(Decode(next(self._call_ids), tokens)))

    def generate(self, request: BackendRequest, callback: Callback) -> Cancel:
        processor = request.logits_processor
        plain_request = replace(request, logits_processor=None)
        message = Generate(next(self._call_ids), plain_request, processor is not None)

        def receive(payload: Any) -> None:
            if processor and isinstance(payload, ProcessLogits):
                # The processor may use the tokenizer, whose answers this thread must pass on.
                call_in_thread(partial(self._process_logits, processor, payload))
            else:
                callback(payload)

        self._send(message, self._watchdog.watch(receive))
        return partial(self._cancel, message.call_id)

    def close(self) -> None:
        self._closing = True
        self.worker.kill()
        if threading.current_thread() is not self._listener:
            self._listener.join()

    def _cancel(self, call_id: int) -> None:
        if call_id in self._receivers:
            self._watchdog.note_cancel()
            self._outbox.put(pickle.dumps(CancelCall(call_id)))

    def _process_logits(self, processor: LogitsProcessor, message: ProcessLogits) -> None:
        logits = processor(message.tokens, message.logits)
        self.worker.channel.send(ProcessLogits(message.call_id, [], logits))

    def _call_and_wait(self, message: Encode | Decode) -> Any:
        future: Future[CallResult | Failed] = Future()
        self._send(message, future.set_result)
        result = future.result()
        if isinstance(result, Failed):
            raise result.error
        return result.value

    def _send(self, message: Encode | Decode | Generate, receiver: Callable[[Any], None]) -> None:
        """Sends a call. `receiver` gets all that comes back, or at once a failure."""
        data = pickle.dumps(message)
        with self._lock:
            close_reason = self._close_reason
            if close_reason is None:
                self._receivers[message.call_id] = receiver
        if close_reason is None:
            self._outbox.put(data)
        else:
            receiver(Failed(self._watchdog.error(close_reason)))

    def _send_outbox(self) -> None:
        while data := self._outbox.get():
            self.worker.channel.send_pickled(data)

    def _listen(self) -> None:
        """Passes each message to its call's receiver, and fails the open calls at the end."""
        while message := self.worker.channel.receive():
            payload = message.event if isinstance(message, Report) else message
            receiver = self._receivers[message.call_id]
            if isinstance(payload, CallResult | Done | Failed):
                del self._receivers[message.call_id]
            _deliver(receiver, payload)

        self._outbox.put(None)
        exit_reason = self.worker.reap()
        close_reason = UNLOADED
        if not self._closing:
            close_reason = crash_message(exit_reason)
            log.warning(close_reason)
        with self._lock:
            self._close_reason = close_reason
            unanswered = self._receivers
            self._receivers = {}
        for receiver in unanswered.values():
            _deliver(receiver, Failed(self._watchdog.error(close_reason)))


def _deliver(receiver: Callable[[Any], None], payload: object) -> None:
    try:
        receiver(payload)
    except Exception:  # the listener must go on, for the other calls
        log.exception("A reply's callback failed")
