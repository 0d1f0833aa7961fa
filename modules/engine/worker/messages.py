"""The messages between the web process and a model's worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ...callbacks import Event
from ...library.saved_caches import SavedCaches
from ...types import BackendRequest, DeviceConfig, LoadOptions, ModelInfo, PromptInput

# A failure after this progress is blamed on the static runner, and not on the device.
FAST_GPU_STAGE = "Trying the fast GPU path"


def without_fast_gpu(reason: str) -> str:
    return f"This model runs without the fast GPU path: {reason}."


@dataclass(frozen=True)
class Load:
    """The first message. The worker tries the best device configuration that is not in `avoid`."""

    # The model's folder, or its GGUF file.
    path: Path
    options: LoadOptions
    # A folder for this worker alone. It may not exist yet, and is deleted when the worker ends.
    scratch: Path
    avoid: frozenset[DeviceConfig] = frozenset()
    verbose: bool = False
    saved_caches: SavedCaches | None = None


@dataclass(frozen=True)
class Diagnose:
    """The first message to `doctor`'s worker, instead of Load."""

    subject: DeviceConfig | Literal["torch", "llama.cpp"]


@dataclass(frozen=True)
class Trying:
    """Names the device configuration before it is used, so that a crash can be blamed on it."""

    device_config: DeviceConfig
    passed_over: tuple[DeviceConfig, ...]
    is_last: bool


@dataclass(frozen=True)
class DeviceConfigFailed:
    """The model does not work with the device configuration that was tried."""

    reason: str
    # False for a lack of memory, which may be over by the next load.
    lasting: bool


@dataclass(frozen=True)
class Ready:
    """The model is loaded, and has passed its trial step."""

    info: ModelInfo


@dataclass(frozen=True)
class Serving:
    """llama.cpp's worker is ready. All further requests go over HTTP."""

    address: str
    key: str
    device: str
    # A build without llguidance aborts on its grammars. Only xllamacpp's is known to have it.
    has_llguidance: bool


@dataclass(frozen=True)
class Encode:
    """Asks for a prompt's tokens."""

    call_id: int
    prompt_input: PromptInput


@dataclass(frozen=True)
class Decode:
    """Asks for the text of some tokens."""

    call_id: int
    tokens: list[int]


@dataclass(frozen=True)
class CallResult:
    """The answer to Encode or Decode."""

    call_id: int
    value: Any


@dataclass(frozen=True)
class Generate:
    """Starts a reply, whose events come back as Reports."""

    call_id: int
    request: BackendRequest
    # Whether the request's logits processor has stayed behind in the web process.
    has_logits_processor: bool = False


@dataclass(frozen=True)
class ProcessLogits:
    """Asks the web process to run a reply's logits processor. It comes back with the result."""

    call_id: int
    tokens: list[int]
    logits: Any


@dataclass(frozen=True)
class CancelCall:
    """Cancels the reply that a Generate has started."""

    call_id: int


@dataclass(frozen=True)
class Report:
    """One event of a reply."""

    call_id: int
    event: Event
