"""Starts llama.cpp on a GGUF file."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path

from ...callbacks import OnProgress, Progress
from ...engine.weights.gguf_source import recommended_sampling
from ...engine.worker.messages import Load, Serving
from ...errors import IN_MODEL_SETTINGS, BrokenModel
from ...library.models.fit_estimate import GGUF_CONTEXT
from ...library.models.gguf_files import read_gguf_header
from ...library.models.metadata import read_metadata
from ...types import DeviceConfig, LoadOptions, limit_context
from ...workers.client import ENGINE, WorkerClient, WorkerExited
from .backend import LlamaCppBackend


@dataclass(frozen=True)
class LlamaCppLauncher:
    """Starts a llama.cpp worker, and waits until it serves the model."""

    options: LoadOptions
    scratch_root: Path
    verbose: bool = False

    def __call__(
        self, path: Path, on_progress: OnProgress, cancelled: threading.Event
    ) -> LlamaCppBackend:
        fields = read_gguf_header(path).fields
        metadata = read_metadata(path)
        context, notes = limit_context(
            self.options.context_length, GGUF_CONTEXT, metadata.context_length
        )
        on_progress(Progress("Loading weights"))
        worker = WorkerClient(f"{ENGINE}.llama_cpp.worker", self.scratch_root)
        options = replace(self.options, context_length=context)
        load = Load(path, options, worker.scratch, verbose=self.verbose)
        try:
            serving: Serving = worker.request(load, on_progress, cancelled)
        except WorkerExited as exit_reason:
            raise BrokenModel(
                f"llama.cpp {exit_reason}. Lower the context length or the GPU layers "
                f"{IN_MODEL_SETTINGS}, or with --ctx-size or --gpu-layers."
            ) from None
        backend = LlamaCppBackend(worker, serving, context, options.parallel)
        backend.info = replace(
            backend.info,
            device_config=DeviceConfig(serving.device, metadata.quantisation),
            # This is read from the file, because llama.cpp reports ChatML if there is none.
            chat_template=fields.get("tokenizer.chat_template"),
            notes=notes,
            generation_config=recommended_sampling(fields),
        )
        return backend
