"""Reads a model folder through transformers, and says what is wrong with one that it cannot."""

import contextlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from transformers import AutoConfig, AutoTokenizer, PreTrainedModel
from transformers.modeling_utils import load_state_dict

from ..boundary import Placement
from ..callbacks import OnProgress, Progress
from ..errors import BrokenModel, summarise
from ..library.model_files import weight_files
from .device import device_map

CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "seq_length", "max_target_positions")
FALLBACK_CONTEXT = 2048


class Checkpoint:
    def __init__(self, folder: Path, trust_remote_code: bool, scratch: Path) -> None:
        """`scratch` takes the weights that fit neither the GPUs nor RAM."""
        self._folder = folder
        self._scratch = scratch
        self._reading: dict[str, Any] = {
            "trust_remote_code": trust_remote_code,
            "local_files_only": True,
        }
        self.config = self._read("config.json", AutoConfig)
        self.tokenizer = self._read("the tokenizer", AutoTokenizer)

    def _read(self, what: str, reader: Any) -> Any:
        try:
            return reader.from_pretrained(self._folder, **self._reading)
        except Exception as error:
            raise _explain(what, error) from error

    @property
    def stored_dtype(self) -> str:
        return str(self.config.dtype).removeprefix("torch.")

    @property
    def is_quantised(self) -> bool:
        return getattr(self.config, "quantization_config", None) is not None

    @property
    def chat_template(self) -> str | None:
        template = self.tokenizer.chat_template
        return (template.get("default") if isinstance(template, dict) else template) or None

    @property
    def context_limit(self) -> int | None:
        """None for architectures without a limit of their own."""
        config = self.config.get_text_config(decoder=True)
        limits = (getattr(config, key, None) for key in CONTEXT_KEYS)
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)

    @property
    def default_context(self) -> int:
        # A tokenizer without a limit gives 1e30.
        trained_on = int(self.tokenizer.model_max_length)
        return self.context_limit or (trained_on if trained_on < 10**7 else FALLBACK_CONTEXT)

    def load_model(self, placement: Placement, on_progress: OnProgress) -> PreTrainedModel:
        """Raises BrokenModel where the files are at fault; any other error may be the device's."""
        auto: Any = (
            transformers.AutoModelForSeq2SeqLM
            if self.config.is_encoder_decoder
            else transformers.AutoModelForCausalLM
        )
        transformers.logging.set_tqdm_hook(_progress_hook(on_progress))
        try:
            with self._narrow_matrices() if placement.kernels else contextlib.nullcontext():
                model, report = auto.from_pretrained(
                    self._folder,
                    dtype=getattr(torch, placement.dtype),
                    device_map=device_map(placement),
                    offload_folder=str(self._scratch),
                    ignore_mismatched_sizes=True,
                    weights_only=True,
                    output_loading_info=True,
                    **self._reading,
                )
        except (OSError, ValueError, KeyError, ImportError, pickle.UnpicklingError) as error:
            raise _explain("the weights", error) from error
        finally:
            transformers.logging.set_tqdm_hook(None)
        # transformers would fill these with random numbers, and the model would talk nonsense.
        if missing := sorted(report["missing_keys"]):
            raise BrokenModel(
                f"its weights lack {len(missing)} of the tensors that config.json calls for, such "
                f"as {missing[0]}. Download the model again."
            )
        if misfits := sorted(name for name, *_ in report["mismatched_keys"]):
            raise BrokenModel(
                f"the shapes of its weights, such as {misfits[0]}, are not those that config.json "
                "calls for. Download the model again."
            )
        return cast(PreTrainedModel, model)

    def _narrow_matrices(self) -> contextlib.AbstractContextManager[None]:
        """Keep matrices as the files have them. The config's word for that is not to be trusted."""
        from .cpu.packing import matrices_kept_as

        stored = {
            tensor.dtype
            for path in weight_files(self._folder)
            for name, tensor in load_state_dict(path, map_location="meta").items()
            if name.endswith("weight") and tensor.ndim == 2
        }
        is_narrow = stored in ({torch.bfloat16}, {torch.float16})
        return matrices_kept_as(stored.pop() if is_narrow else torch.float32)


def _explain(what: str, error: Exception) -> BrokenModel:
    text = str(error)
    if "trust_remote_code" in text:
        return BrokenModel(
            "it needs to run Python code that came with it. If you trust its author, start "
            "Inglenook with --trust-remote-code."
        )
    if isinstance(error, pickle.UnpicklingError):
        return BrokenModel(
            "its .bin weights hold more than tensors, and opening them could run code. Use a "
            "safetensors copy of the model."
        )
    if "Unrecognized configuration class" in text:
        return BrokenModel("it is not a kind of model that generates text. Choose another.")
    return BrokenModel(f"transformers cannot read {what}: {summarise(error)}.")


def _progress_hook(on_progress: OnProgress) -> Callable[..., Any]:
    def counted(items: Iterable[Any]) -> Iterator[Any]:
        items = list(items)
        for index, item in enumerate(items):
            on_progress(Progress("Loading weights", index / len(items)))
            yield item

    def hook(factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return counted(args[0]) if args else factory(**{**kwargs, "disable": True})

    return hook
