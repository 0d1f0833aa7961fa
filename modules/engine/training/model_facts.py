"""Chooses the device and the layers to adapt, and measures a model without loading its weights."""

import re
from dataclasses import replace
from importlib.util import find_spec

import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from ...errors import BrokenModel
from ...library.models.active_weights import EXPERT, USED_EXPERT_KEYS
from ...library.models.model_files import quantisation_method
from ...types import DeviceConfig, LoadOptions, ModelInfo
from ..device import Machine, device_configs
from ..tokenizer import Tokenizer
from ..weights.checkpoint import Checkpoint
from .messages import ModelFacts

# A changed router unbalances the experts, and an adapter for each expert would be large.
NOT_ADAPTED = re.compile(r"(^|\.)(experts|router|gate|shared_expert_gate)(\.|$)")
# Mamba's kernels read these weights directly, and would pass an adapter by.
MAMBA_PROJECTION = re.compile(r"(mixer|mamba)\.(out_proj|dt_proj)$")


def training_device(machine: Machine, options: LoadOptions) -> DeviceConfig:
    """Prefers bf16 whatever the weights are stored in, because small gradients vanish in fp16."""
    configs = device_configs(machine, replace(options, cpu_kernels=False), "bfloat16")
    if configs[0] == DeviceConfig("mps", "float16") and not options.dtype:
        return configs[1]  # the loss is scaled against that on CUDA only
    return configs[0]


def adapted_layers(model: PreTrainedModel) -> dict[str, torch.nn.Module]:
    """Returns the text model's linear layers by name, without its output head and its experts."""
    in_decoder = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    return {
        name: module
        for name, module in model.named_modules()
        if module in in_decoder
        and isinstance(module, torch.nn.Linear | Conv1D)
        and not (NOT_ADAPTED.search(name) or MAMBA_PROJECTION.search(name))
    }


def read_facts(checkpoint: Checkpoint, tokenizer: Tokenizer, options: LoadOptions) -> ModelFacts:
    if checkpoint.config.is_encoder_decoder:
        raise BrokenModel("it is an encoder-decoder. Choose a model that only has a decoder.")
    device_config = training_device(Machine.detect(), options)
    has_bitsandbytes = device_config.device == "cuda" and find_spec("bitsandbytes") is not None
    is_stored_in_4_bits = quantisation_method(checkpoint.config.to_dict()) == "bitsandbytes"
    if is_stored_in_4_bits and not has_bitsandbytes:
        raise BrokenModel("its weights need CUDA and bitsandbytes. Train its unquantised original.")

    with torch.device("meta"):
        model = checkpoint.auto_class.from_config(
            checkpoint.config, trust_remote_code=options.trust_remote_code
        )
    shapes = [module.get_parameter("weight").shape for module in adapted_layers(model).values()]
    if not shapes:
        raise BrokenModel("it has no linear layers that an adapter could change.")
    linear_parameters = sum(shape.numel() for shape in shapes)
    adapted_features = sum(sum(shape) for shape in shapes)
    expert_parameters = _active_expert_parameters(model, checkpoint)
    vocabulary_size, width = model.get_output_embeddings().weight.shape
    info = ModelInfo(
        device_config,
        checkpoint.default_context,
        chat_template=options.chat_template or checkpoint.chat_template,
        special_tokens=tokenizer.special_tokens,
    )
    return ModelFacts(
        info,
        parameters=model.num_parameters(),
        linear_parameters=linear_parameters,
        active_parameters=linear_parameters + expert_parameters,
        width=width,
        layers=checkpoint.text_config.num_hidden_layers,
        heads=getattr(checkpoint.text_config, "num_attention_heads", 0),
        vocabulary_size=vocabulary_size,
        adapted_features=adapted_features,
        # An expert keeps about three values for each row of its weights.
        activations=adapted_features + 3 * expert_parameters // width,
        is_stored_in_4_bits=is_stored_in_4_bits,
        can_use_4_bits=has_bitsandbytes and not checkpoint.is_quantised,
        can_recompute=model.supports_gradient_checkpointing,
    )


def _active_expert_parameters(model: PreTrainedModel, checkpoint: Checkpoint) -> int:
    """Counts the weights of the experts that one token uses. A layer's experts are one tensor."""
    settings = checkpoint.text_config.to_dict()
    used = next((settings[key] for key in USED_EXPERT_KEYS if settings.get(key)), 1)
    experts = [tensor for name, tensor in model.named_parameters() if EXPERT.search(name)]
    return sum(used * tensor[0].numel() for tensor in experts if tensor.ndim == 3)
