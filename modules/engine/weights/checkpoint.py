"""Loads a model folder through transformers, and explains what is wrong if that fails."""

import contextlib
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from transformers import AutoConfig, AutoTokenizer, GenerationConfig, PreTrainedModel
from transformers.modeling_utils import load_state_dict

from ...callbacks import OnProgress, Progress
from ...errors import BrokenModel, summarise
from ...library.models.metadata import CONTEXT_KEYS
from ...library.models.model_files import quantisation_method, read_json, weight_files
from ...types import DeviceConfig, LoadOptions
from ..device import device_map, max_memory
from ..models import knows_model_type
from ..tokenizer import Tokenizer
from ..vision import ImageProcessor
from . import gptq, quantisation
from .lora import with_adapters
from .safetensors_source import checkpoint_source, read_safetensors
from .source import WeightSource
from .torch_tensors import as_tensor

FALLBACK_CONTEXT = 2048


class Checkpoint:
    """A Hugging Face model folder. The config and tokenizer are read at once, the weights later."""

    def __init__(self, folder: Path, trust_remote_code: bool, scratch: Path) -> None:
        """Weights that fit neither the GPUs nor RAM are offloaded to the folder `scratch`."""
        self._folder = folder
        self._scratch = scratch
        self._load_arguments: dict[str, Any] = {
            "trust_remote_code": trust_remote_code,
            "local_files_only": True,
        }
        self.config = self._read("config.json", AutoConfig)
        self.tokenizer = self._read("the tokenizer", AutoTokenizer)

    def _read(self, what: str, auto_class: Any) -> Any:
        try:
            return auto_class.from_pretrained(self._folder, **self._load_arguments)
        except Exception as error:
            raise _user_error(what, error) from error

    @property
    def text_config(self) -> Any:
        return self.config.get_text_config(decoder=True)

    def generation_config(self) -> GenerationConfig:
        try:
            return GenerationConfig.from_pretrained(self._folder, local_files_only=True)
        except OSError:
            return GenerationConfig.from_model_config(self.config)
        except Exception as error:
            raise _user_error("generation_config.json", error) from error

    def reply_tokenizer(self) -> Tokenizer:
        """Returns the tokenizer, with every token that a config declares to end a reply."""
        configs = (self.generation_config(), self.text_config)
        eos_ids = [getattr(config, "eos_token_id", None) for config in configs]
        return Tokenizer(self.tokenizer, eos_ids, self.chat_template)

    @property
    def is_of_known_family(self) -> bool:
        """Whether the engine has a description of it. Code that came with it could do anything."""
        runs_own_code = self._load_arguments["trust_remote_code"] and hasattr(
            self.config, "auto_map"
        )
        is_decoder = not (self.config.is_encoder_decoder or runs_own_code)
        return is_decoder and knows_model_type(self.text_config.model_type)

    def weight_source(
        self, context_length: int, options: LoadOptions, on_progress: OnProgress
    ) -> WeightSource:
        """Returns the weights of a model of a known family, for a description."""
        if self.needs_whole_model(options):
            on_kernels = DeviceConfig("cpu", "float32", kernels=True)
            state = self.load_model(on_kernels, options, on_progress).state_dict()
            tensors = {name: as_tensor(tensor) for name, tensor in state.items()}
        else:
            tensors = read_safetensors(weight_files(self._folder))
            if self._is_gptq_or_awq:
                tensors = gptq.unpacked(tensors, self.config.quantization_config)
        return checkpoint_source(self.text_config.to_dict(), tensors, context_length)

    def needs_whole_model(self, options: LoadOptions) -> bool:
        """peft merges adapters, and torch reads its pickles, only into a whole model."""
        return bool(options.loras) or weight_files(self._folder)[0].suffix != ".safetensors"

    @property
    def stored_dtype(self) -> str:
        return str(self.config.dtype).removeprefix("torch.")

    @property
    def is_quantised(self) -> bool:
        return getattr(self.config, "quantization_config", None) is not None

    @property
    def _is_gptq_or_awq(self) -> bool:
        return self.is_quantised and gptq.is_readable(self.config.quantization_config)

    @property
    def takes_images(self) -> bool:
        """Whether this is a vision model that the engine can give images to.

        Models that cross-attend to an image at every step are run as text models.
        """
        text = self.text_config
        return (
            type(self.config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
            and getattr(self.config, "image_token_id", None) is not None
            and not (self.config.is_encoder_decoder or hasattr(text, "cross_attention_layers"))
        )

    def load_image_processor(self) -> ImageProcessor:
        processor = self._read("its image processor", transformers.AutoProcessor)
        if not hasattr(processor, "image_processor"):
            raise BrokenModel("it has no preprocessor_config.json.")
        return ImageProcessor(processor, self.config.image_token_id)

    @property
    def chat_template(self) -> str | None:
        template = self.tokenizer.chat_template
        legacy_file = self._folder / "chat_template.json"  # where older processors keep theirs
        if legacy_file.exists():
            template = read_json(legacy_file).get("chat_template", template)
        if isinstance(template, dict):
            template = template.get("default")
        return template or None

    @property
    def context_limit(self) -> int | None:
        """The longest context that the config allows, or None if the architecture has no limit."""
        for key in CONTEXT_KEYS:
            limit = getattr(self.text_config, key, None)
            if isinstance(limit, int) and limit > 0:
                return limit
        return None

    @property
    def default_context(self) -> int:
        """The context length to use when the user has not chosen one."""
        # A tokenizer without a limit gives 1e30.
        trained_on = int(self.tokenizer.model_max_length)
        return self.context_limit or (trained_on if trained_on < 10**7 else FALLBACK_CONTEXT)

    @property
    def auto_class(self) -> Any:
        """The class that builds this kind of model."""
        if self.config.is_encoder_decoder:
            return transformers.AutoModelForSeq2SeqLM
        if self.takes_images:
            return transformers.AutoModelForImageTextToText
        return transformers.AutoModelForCausalLM

    def load_model(
        self, device_config: DeviceConfig, options: LoadOptions, on_progress: OnProgress
    ) -> PreTrainedModel:
        """Loads the weights, with any quantisation and LoRA adapters that the options ask for.

        Raises BrokenModel where the files are at fault. Any other error may be the device's.
        """
        quantisation_arguments = {}
        if not self.is_quantised:
            quantisation_arguments = quantisation.loading_arguments(options, device_config)
        else:
            quantisation_arguments = quantisation.expanding_arguments(self.config)
        dtype_context = None
        if device_config.kernels:
            dtype_context = self._keep_stored_dtype(has_adapters=bool(options.loras))
        transformers.logging.set_tqdm_hook(_progress_hook(on_progress))
        try:
            with dtype_context or contextlib.nullcontext():
                model, loading_info = self.auto_class.from_pretrained(
                    self._folder,
                    dtype=getattr(torch, device_config.dtype),
                    device_map=device_map(device_config),
                    max_memory=max_memory(options, device_config),
                    offload_folder=str(self._scratch),
                    ignore_mismatched_sizes=True,
                    weights_only=True,
                    output_loading_info=True,
                    **quantisation_arguments,
                    **self._load_arguments,
                )
        except (OSError, ValueError, KeyError, ImportError, pickle.UnpicklingError) as error:
            if isinstance(error, ImportError) and self.is_quantised:
                method = quantisation_method(read_json(self._folder / "config.json"))
                problem = f"its {method} weights need a package that is not installed"
                problem += f": {summarise(error)}."
                if device_config.device != "cpu" and self._is_gptq_or_awq:
                    problem += " With --cpu, Inglenook reads them itself."
                raise BrokenModel(problem) from error
            raise _user_error("the weights", error) from error
        finally:
            transformers.logging.set_tqdm_hook(None)
        # transformers would fill these with random numbers, and the model would talk nonsense.
        missing = sorted(loading_info["missing_keys"])
        if missing:
            raise BrokenModel(
                f"its weights lack {len(missing)} of the tensors that config.json calls for, such "
                f"as {missing[0]}. Download the model again."
            )
        mismatched = sorted(name for name, *_ in loading_info["mismatched_keys"])
        if mismatched:
            raise BrokenModel(
                f"the shapes of its weights, such as {mismatched[0]}, are not those that "
                "config.json calls for. Download the model again."
            )
        if options.loras:
            on_progress(Progress("Applying LoRA"))
            is_quantised = bool(quantisation_arguments) or self.is_quantised
            model = with_adapters(model, options.loras, merge=not is_quantised)
        return cast(PreTrainedModel, model)

    def _keep_stored_dtype(self, has_adapters: bool) -> contextlib.AbstractContextManager[None]:
        """Returns a context in which weight matrices load in the dtype that the files have.

        That dtype is read from the tensors themselves, because the config may state it wrongly.
        """
        from ..runners.transformers.packing import matrices_kept_as

        stored = {
            tensor.dtype
            for path in weight_files(self._folder)
            for name, tensor in load_state_dict(path, map_location="meta").items()
            if name.endswith("weight") and tensor.ndim == 2
        }
        is_16_bit = stored in ({torch.bfloat16}, {torch.float16})
        if not is_16_bit:
            return matrices_kept_as(torch.float32)
        # bf16 would round away much of an adapter's small changes. fp16 is eight times as fine.
        return matrices_kept_as(torch.float16 if has_adapters else stored.pop())


def _user_error(what: str, error: Exception) -> BrokenModel:
    """Returns an error that tells the user why `what` could not be loaded."""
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
    unknown = re.search(r"model type `(.+?)` but Transformers does not recognize", text)
    if unknown:
        return BrokenModel(
            f"its architecture, {unknown[1]}, is unknown to transformers "
            f"{transformers.__version__}. Update Inglenook, or try a GGUF copy."
        )
    if "Unrecognized configuration class" in text:
        return BrokenModel("it is not a kind of model that generates text. Choose another.")
    return BrokenModel(f"transformers cannot read {what}: {summarise(error)}.")


def _progress_hook(on_progress: OnProgress) -> Callable[..., Any]:
    """Returns a replacement for transformers' progress bars, which calls `on_progress`."""

    def with_progress(items: Iterable[Any]) -> Iterator[Any]:
        items = list(items)
        for index, item in enumerate(items):
            on_progress(Progress("Loading weights", index / len(items)))
            yield item

    def hook(factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return with_progress(args[0]) if args else factory(**{**kwargs, "disable": True})

    return hook
