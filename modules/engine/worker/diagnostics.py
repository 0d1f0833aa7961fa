"""The entry point of a process that answers one of `doctor`'s questions."""

from ...errors import summarise
from ...memory import format_size
from ...types import DeviceConfig, LoadOptions
from ...workers.channel import claim_standard_streams
from ..llama_cpp.library import import_xllamacpp
from .messages import Diagnose

# The trial uses a tiny GPT-J, because its LayerNorm is where drivers have failed in half precision.
TINY_CONFIG = {"n_embd": 64, "n_layer": 1, "n_head": 4, "rotary_dim": 8, "vocab_size": 64}
PROBE_TOKENS = [3, 1, 4, 1, 5, 9]


def _torch_devices() -> tuple[list[str], list[DeviceConfig]]:
    """Returns a line about each of torch's devices, and the configurations to try on them."""
    import torch

    from ..device import Machine, device_configs

    lines = [f"CPU: {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"]
    for number in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(number)
        lines.append(f"CUDA {torch.version.cuda}: {gpu.name}, {format_size(gpu.total_memory)}")
    return lines, device_configs(Machine.detect(), LoadOptions(), "bfloat16")


def _llama_devices() -> str:
    devices = import_xllamacpp().get_device_info()
    return ", ".join(f"{device['name']} ({device['description']})" for device in devices)


def _trial(device_config: DeviceConfig) -> str:
    """Runs a trial step of a tiny model with random weights, and raises if it fails."""
    import torch
    import transformers

    from ..runners.transformers.decoder import TransformersRunner
    from ..self_checks import trial_step

    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.for_model("gptj", **TINY_CONFIG)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    runner = TransformersRunner(model.to(device_config.device, getattr(torch, device_config.dtype)))
    if device_config.kernels:
        from ..runners.transformers.on_kernels import move_to_kernels

        move_to_kernels(model, runner, PROBE_TOKENS, False, lambda _: None)
    trial_step(runner, PROBE_TOKENS)
    return "passed"


def main() -> None:
    channel = claim_standard_streams()
    request: Diagnose = channel.receive()
    try:
        if isinstance(request.subject, DeviceConfig):
            channel.send(_trial(request.subject))
        elif request.subject == "torch":
            channel.send(_torch_devices())
        else:
            channel.send(_llama_devices())
    except Exception as error:
        channel.send(f"failed ({summarise(error)})")


if __name__ == "__main__":
    main()
