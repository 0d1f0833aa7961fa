"""The plain data that crosses between the web process and whatever runs a model."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .params import Sampling

DEVICES = ("cuda", "mps", "cpu")
DTYPE_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
CACHE_TYPES = ("fp16", "q8_0", "q4_0")

Charting = Literal["if quick", "always"]
OutputKind = Literal["text", "json", "json_schema", "regex", "gbnf"]


@dataclass(frozen=True)
class LoadOptions:
    """What the user asked for. None leaves the choice to the loader."""

    device: str | None = None
    dtype: str | None = None
    context_length: int | None = None
    threads: int | None = None
    trust_remote_code: bool = False
    parallel: int = 4
    load_in_8bit: bool = False
    cpu_kernels: bool = True
    drafts: bool = True
    # For llama.cpp. -1 puts as many layers on the GPU as fit.
    gpu_layers: int = -1
    cache_type: str = "fp16"


@dataclass(frozen=True)
class Placement:
    """Where a model computes, and in which number format."""

    device: str
    dtype: str
    # Whether Inglenook's own CPU kernels do the products, in place of torch's.
    kernels: bool = False

    def __str__(self) -> str:
        dtype = DTYPE_NAMES.get(self.dtype, self.dtype)
        return f"{self.device.upper()} · {dtype}{' kernels' if self.kernels else ''}"


@dataclass(frozen=True)
class ModelInfo:
    placement: Placement
    context_length: int
    is_encoder_decoder: bool = False
    chat_template: str | None = None
    special_tokens: dict[str, str] = field(default_factory=dict)
    # How it computes, in words that follow "through".
    method: str = "transformers"
    # What the user should know about this load: fallbacks, offloading, a shortened context.
    notes: tuple[str, ...] = ()
    # The sampling parameters that its backend lacks, and whether it can chart a token.
    unavailable: tuple[str, ...] = ()
    can_chart: bool = True
    # What its generation_config.json sets.
    generation_config: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """One reply to generate. Its prompt and length fit the context, and its seed is chosen."""

    prompt: list[int]
    sampling: Sampling
    ignore_eos: bool = False
    # Everything besides the tokens that two tasks must share before they share a cache.
    cache_scope: str = ""
    # The model may not end the reply before it is this long.
    min_tokens: int = 0
    # Special tokens are silent, except those inside these texts, which the caller looks out for.
    watched: tuple[str, ...] = ()
    # The prompt's last tokens, where they are the reply's first. They are reported as its own.
    forced: tuple[int, ...] = ()
    # Whether each token comes with its alternatives.
    records: bool = False
    # In llguidance's form; and as much of the reply as the prompt holds in text, before `forced`.
    grammar: str | None = None
    reply_start: str = ""
    # In place of a reply, a Chart of its next token. "if quick" gives none for a long, new prompt.
    chart: Charting | None = None
