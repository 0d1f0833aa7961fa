"""The entry point of a worker that runs llama.cpp's server: on loopback, with a key and no page."""

import os
import secrets
import time
from pathlib import Path
from typing import Any

import psutil

from ..callbacks import Failed
from ..errors import BrokenModel
from .messages import Load, Serving
from .worker import begin

LOG_NAME = "llama.log"
# It writes its log from another thread.
LOG_DELAY_SECONDS = 0.1
ERRORS_ONLY, INFORMATIVE = 1, 3
# Prompt tokens in one step. Between steps a cancel is seen, and other replies get their turn.
CPU_BATCH, GPU_BATCH = 128, 2048
# llama.cpp would keep up to 8 GB of idle caches.
IDLE_CACHE_SHARE = 8
NO_WHEEL = (
    "GGUF needs llama.cpp, which is not installed for this system. Try `pip install xllamacpp`."
)


def _cores() -> int:
    cores, process = psutil.cpu_count(logical=False) or 1, psutil.Process()
    return min(cores, len(process.cpu_affinity())) if hasattr(process, "cpu_affinity") else cores


def _device(llama: Any, request: Load) -> str:
    gpus = [each["name"] for each in llama.get_device_info() if "GPU" in each["type"].name]
    is_wanted = request.options.gpu_layers != 0 and request.options.device != "cpu"
    return str(gpus[0]).rstrip("0123456789").lower() if gpus and is_wanted else "cpu"


def _params(llama: Any, request: Load, key: str, on_cpu: bool) -> Any:
    options, params = request.options, llama.CommonParams()
    params.model.path = str(request.path)
    params.hostnames, params.port, params.api_keys, params.ui = ["127.0.0.1"], 0, [key], False
    params.endpoint_slots = False
    params.verbosity = INFORMATIVE if request.verbose else ERRORS_ONLY
    # One pool of context for all replies. A pool each would multiply the memory.
    params.n_parallel, params.n_ctx, params.kv_unified = (
        options.parallel,
        options.context_length,
        True,
    )
    params.n_gpu_layers = 0 if on_cpu else options.gpu_layers
    params.n_batch = CPU_BATCH if on_cpu else GPU_BATCH
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = options.threads or _cores()
    cache_type = llama.ggml_type[f"GGML_TYPE_{options.cache_type.replace('fp', 'f').upper()}"]
    params.cache_type_k = params.cache_type_v = cache_type
    free_mebibytes = psutil.virtual_memory().available // 2**20
    params.cache_ram_mib = min(params.cache_ram_mib, free_mebibytes // IDLE_CACHE_SHARE)
    return params


def _reason(log: Path) -> str:
    """llama.cpp raises nothing that tells; its first logged error does."""
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    errors = (line.partition(" E ")[2].partition(": ")[2] for line in lines)
    return next(filter(None, errors), "it gave no reason").rstrip(". ")[:300]


def main() -> None:
    channel, request, listener = begin()
    try:
        import xllamacpp
    except ImportError:
        channel.send(Failed(BrokenModel(NO_WHEEL)))
        return
    request.scratch.mkdir(parents=True)
    log, terminal = request.scratch / LOG_NAME, os.dup(2)
    with log.open("wb") as file:
        os.dup2(file.fileno(), 2)
    key, device = secrets.token_urlsafe(32), _device(xllamacpp, request)
    try:
        server = xllamacpp.Server(_params(xllamacpp, request, key, device == "cpu"))
    except RuntimeError:
        time.sleep(LOG_DELAY_SECONDS)
        channel.send(Failed(BrokenModel(f"llama.cpp says: {_reason(log)}.")))
        return
    finally:
        if request.verbose:
            os.write(terminal, log.read_bytes())
            os.dup2(terminal, 2)
    channel.send(Serving(server.listening_address, key, device))
    listener.join()


if __name__ == "__main__":
    main()
