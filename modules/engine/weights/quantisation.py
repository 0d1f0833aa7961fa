"""Applies --load-in-4bit and --load-in-8bit, which depend on the device configuration."""

from importlib.util import find_spec
from typing import Any

from ...errors import BrokenModel
from ...library.models.model_files import quantisation_method
from ...types import DeviceConfig, LoadOptions

INSTALL = "Install it with Inglenook's own pip: `pip install bitsandbytes`."


def loading_arguments(options: LoadOptions, device_config: DeviceConfig) -> dict[str, Any]:
    """Returns the arguments that make `from_pretrained` quantise with bitsandbytes on CUDA.

    On a CPU there are none, because the kernels quantise the weights themselves.
    """
    if device_config.device != "cuda" or not (options.load_in_4bit or options.load_in_8bit):
        return {}
    if not find_spec("bitsandbytes"):
        raise BrokenModel(f"4-bit and 8-bit weights on a GPU need bitsandbytes. {INSTALL}")
    from transformers import BitsAndBytesConfig

    if options.load_in_4bit:
        config = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=device_config.dtype
        )
    else:
        config = BitsAndBytesConfig(load_in_8bit=True, llm_int8_enable_fp32_cpu_offload=True)
    return {"quantization_config": config}


def expanding_arguments(config: Any) -> dict[str, Any]:
    """Returns the arguments that expand MXFP4 and FP8 weights as they load.

    Keeping them as they are would take kernels from the Hub, and Inglenook fetches no code.
    """
    from transformers.utils.quantization_config import FineGrainedFP8Config, Mxfp4Config

    method = quantisation_method({"quantization_config": config.quantization_config})
    config_class = {"mxfp4": Mxfp4Config, "fp8": FineGrainedFP8Config}.get(method)
    return {"quantization_config": config_class(dequantize=True)} if config_class else {}


def notes(options: LoadOptions, device_config: DeviceConfig) -> list[str]:
    """Returns a note if the quantisation that was asked for has no effect in transformers."""
    if device_config.device == "cuda":
        return []
    if options.load_in_4bit:
        needs = "CUDA, or a model that the fused CPU step runs"
        return [f"4-bit quantisation has no effect here: it needs {needs}. Use a 4-bit GGUF copy."]
    if options.load_in_8bit and not device_config.kernels:
        return ["8-bit quantisation has no effect here: it needs CUDA or the CPU kernels."]
    return []
