"""Writes a tiny model of any family as a GGUF file, without llama.cpp's converter."""

import gguf
import numpy as np
from tokenizers import pre_tokenizers

from modules.engine.models import gpt_oss
from modules.engine.models.parts import Parts
from modules.engine.weights.gguf_source import CONFIG_NAMES, ROPE_NAMES
from modules.engine.weights.safetensors_source import checkpoint_source
from modules.engine.weights.torch_tensors import as_tensor

from .gguf_making import finish
from .tiny_models import CHATML, SPECIAL_TOKENS


def add_byte_vocabulary(writer, control_tokens=()):
    """Adds the vocabulary of `tiny_models.byte_tokenizer`, with the merge that a file needs."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    normal, control = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(["zz", *SPECIAL_TOKENS[1:], *alphabet, *control_tokens])
    writer.add_token_types(
        [normal, control, control, *[normal] * 256, *[control] * len(control_tokens)]
    )
    writer.add_token_merges(["z z"])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template(CHATML)


def write_gguf(model, path, formats=("F32",), shards=1, control_tokens=(), **settings):
    """The matrices take the formats in turn. `settings` are added to those of the config."""
    tensors = {name: as_tensor(weight) for name, weight in model.state_dict().items()}
    source = checkpoint_source(model.config.to_dict(), tensors, 1)
    arrays = _converted(source)
    per_shard = -(-len(arrays) // shards) if shards > 1 else 0
    writer = gguf.GGUFWriter(path, source.architecture, split_max_tensors=per_shard)
    for key, value in (_settings(source) | settings).items():
        kinds = {bool: "bool", int: "uint32", float: "float32", str: "string", list: "array"}
        getattr(writer, f"add_{kinds[type(value)]}")(f"{source.architecture}.{key}", value)
    add_byte_vocabulary(writer, control_tokens)
    for index, (name, array) in enumerate(arrays.items()):
        is_matrix = array.ndim > 1 and not any(part in name for part in ("bias", "conv", "_inp"))
        kind = gguf.GGMLQuantizationType[formats[index % len(formats)] if is_matrix else "F32"]
        writer.add_tensor(name, gguf.quantize(array.astype(np.float32), kind), raw_dtype=kind)
    finish(writer)
    return min(path.parent.glob(f"{path.stem}*.gguf"))


def _settings(source):
    config = source.config
    settings = {key: config.get(name) for key, name in CONFIG_NAMES.items()}
    settings["expert_used_count"] = config.get("num_experts_per_tok") or config.get("top_k_experts")
    rope = config["rope_parameters"].get("full_attention", config["rope_parameters"])
    if rope["rope_type"] in ("linear", "yarn"):
        settings |= {key: rope.get(name) for key, name in ROPE_NAMES.items()}
    elif "partial_rotary_factor" in rope and rope["rope_type"] != "proportional":
        settings["rope.dimension_count"] = int(config["head_dim"] * rope["partial_rotary_factor"])
    if rope["rope_type"] == "longrope":
        settings["rope.scaling.original_context_length"] = 128
        settings["rope.scaling.attn_factor"] = float(np.sqrt(1 + np.log(8) / np.log(128)))
    settings["rope.freq_base"] = float(rope["rope_theta"])
    if source.architecture == "gemma4":
        pattern = [kind == "sliding_attention" for kind in config["layer_types"]]
        settings["attention.sliding_window_pattern"] = pattern
    return {key: value for key, value in settings.items() if value is not None}


def _converted(source):
    """Returns the tensors as a GGUF file has them."""
    config, architecture = source.config, source.architecture
    if architecture == "gpt-oss":
        for number in range(config["num_hidden_layers"]):
            gpt_oss._convert_experts(Parts(source), number)
    arrays = {name: tensor.values() for name, tensor in source.tensors.items()}
    if config["tie_word_embeddings"]:
        del arrays["output.weight"]
    for name, array in list(arrays.items()):
        is_rotated = name.endswith(("attn_q.weight", "attn_k.weight"))
        has_offset = name.endswith("norm.weight") and "ssm" not in name
        if is_rotated and architecture in ("llama", "mistral3", "smollm3"):
            halves = array.reshape(-1, 2, config["head_dim"] // 2, array.shape[1])
            arrays[name] = halves.swapaxes(1, 2).reshape(array.shape)
        elif has_offset and architecture in ("gemma3", "qwen35", "qwen35moe"):
            arrays[name] = array + 1
        elif name.endswith("ssm_a_log"):
            arrays[name.removesuffix("_log")] = -np.exp(arrays.pop(name))
    if architecture.startswith("qwen35"):
        _tile_value_heads(arrays)
    return arrays | _rope_factors(config)


def _tile_value_heads(arrays):
    """Four value heads share two key heads as 0, 1, 0, 1 in a GGUF file, and not as 0, 0, 1, 1."""
    heads = np.array([0, 2, 1, 3])
    columns = np.arange(64).reshape(4, 16)[heads].ravel()
    after_keys = np.concatenate([np.arange(64), 64 + columns])
    orders = {
        **dict.fromkeys(["ssm_a", "ssm_dt.bias", "ssm_alpha.weight", "ssm_beta.weight"], heads),
        **dict.fromkeys(["attn_qkv.weight", "ssm_conv1d.weight"], after_keys),
        "attn_gate.weight": columns,
    }
    for name, order in orders.items():
        arrays[f"blk.0.{name}"] = arrays[f"blk.0.{name}"][order]
    arrays["blk.0.ssm_out.weight"] = arrays["blk.0.ssm_out.weight"][:, columns].copy()


def _rope_factors(config):
    rope = config["rope_parameters"].get("full_attention", config["rope_parameters"])
    match rope["rope_type"]:
        case "llama3":  # of the eight pairs, the third is between the two limits
            blend = (128 / (2 * np.pi * 5000 ** (2 / 8)) - 1) / 3
            return {"rope_freqs.weight": np.array([1, 1, 1 / (blend + (1 - blend) / 8), *[8] * 5])}
        case "proportional":
            return {"rope_freqs.weight": np.array([1] * 4 + [1e30] * 12)}
        case "longrope":
            reaches = ("long", "short")
            return {f"rope_factors_{r}.weight": np.array(rope[f"{r}_factor"]) for r in reaches}
    return {}
