"""Loads a checkpoint on one device configuration, and checks that the model runs."""

import logging
from dataclasses import replace

import torch
from transformers import PreTrainedModel

from ..callbacks import OnProgress, Progress
from ..errors import BrokenModel, summarise
from ..memory import free_ram
from ..types import DeviceConfig, LoadOptions, ModelInfo, limit_context
from . import budgets, static_loader
from .core.loaded_model import LoadedModel
from .models import describe
from .runners.base import Runner
from .runners.gpu.weights import check_is_supported
from .runners.transformers.capabilities import detect_capabilities
from .runners.transformers.decoder import TransformersRunner
from .runners.transformers.seq2seq import Seq2SeqRunner
from .self_checks import trial_step
from .tokenizer import Tokenizer
from .vision import ImageProcessor
from .weights import quantisation
from .weights.checkpoint import Checkpoint
from .weights.source import Unsupported
from .worker.messages import FAST_GPU_STAGE, without_fast_gpu

log = logging.getLogger(__name__)

STATIC_DEVICES = ("cuda", "mps")


def load_model(
    checkpoint: Checkpoint,
    device_config: DeviceConfig,
    options: LoadOptions,
    on_progress: OnProgress,
) -> tuple[LoadedModel, ModelInfo]:
    """Loads the weights, chooses a runner, and runs a trial step.

    Returns the model for the scheduler, and its description for the web process.
    """
    if options.threads:
        torch.set_num_threads(options.threads)
    generation_config = checkpoint.generation_config()
    tokenizer = checkpoint.reply_tokenizer()
    context, context_notes = limit_context(
        options.context_length, checkpoint.default_context, checkpoint.context_limit
    )
    image_processor, vision_notes = _image_processor(checkpoint, options)
    info = ModelInfo(
        device_config,
        context,
        bool(checkpoint.config.is_encoder_decoder),
        checkpoint.chat_template,
        tokenizer.special_tokens,
        notes=(*context_notes, *vision_notes),
        generation_config=generation_config.to_diff_dict(),
        supports_vision=image_processor is not None,
    )
    # The fused step takes no images, but it alone can keep weights in 4 bits.
    needs_fused = options.load_in_4bit or checkpoint.is_quantised
    can_be_fused = device_config.kernels and checkpoint.is_of_known_family
    if can_be_fused and (needs_fused or not image_processor):
        try:
            return _load_fused(checkpoint, tokenizer, info, options, on_progress)
        except (Unsupported, ArithmeticError) as error:
            log.debug("The fused step cannot run this model", exc_info=True)
            reason = f"it does not know {error}" if isinstance(error, Unsupported) else error
            note = f"This model runs without the fused CPU step, and so more slowly: {reason}."
            info = replace(info, notes=(note, *info.notes))
    if _may_be_static(checkpoint, info, options):
        return _load_the_faster(checkpoint, tokenizer, info, options, on_progress)
    model, info = _load_in_transformers(checkpoint, tokenizer, info, options, on_progress)
    return replace(model, image_processor=image_processor), info


def _may_be_static(checkpoint: Checkpoint, info: ModelInfo, options: LoadOptions) -> bool:
    is_quantised = checkpoint.is_quantised or options.load_in_4bit or options.load_in_8bit
    # With LongRoPE, transformers changes its factors as a text grows, and a description does not.
    rope = getattr(checkpoint.text_config, "rope_parameters", None) or {}
    is_excluded = is_quantised or info.supports_vision or rope.get("rope_type") == "longrope"
    # A description of these would hold a second copy of the weights, in RAM.
    is_excluded = is_excluded or checkpoint.needs_whole_model(options)
    is_wanted = options.fast_gpu and info.device_config.device in STATIC_DEVICES
    return is_wanted and checkpoint.is_of_known_family and not is_excluded


def _load_the_faster(
    checkpoint: Checkpoint,
    tokenizer: Tokenizer,
    info: ModelInfo,
    options: LoadOptions,
    on_progress: OnProgress,
) -> tuple[LoadedModel, ModelInfo]:
    """Tries the static runner against transformers. The device holds only one at a time."""
    config = info.device_config
    model, plain_info = _load_in_transformers(checkpoint, tokenizer, info, options, on_progress)
    if not _is_on_first_device(model.runner, config):
        return model, plain_info
    try:
        description = describe(checkpoint.weight_source(info.context_length, options, on_progress))
        check_is_supported(description)
    except Unsupported:
        log.debug("The static step cannot run this model", exc_info=True)
        return model, plain_info
    on_progress(Progress(FAST_GPU_STAGE))
    length = static_loader.trial_length(config, info.context_length)
    baseline = static_loader.run_trial(model.runner, tokenizer.probe, length)
    del model
    static_loader.release_device_memory(config)

    def try_static() -> LoadedModel:
        static = static_loader.load_static(
            description, tokenizer, config, info.context_length, options, on_progress
        )
        trial = static_loader.run_trial(static.runner, tokenizer.probe, length)
        static_loader.check(trial, baseline, config)
        return static

    try:
        static = try_static()
        reserved = static.cache_limit_bytes or 0
        return static, replace(info, method=static_loader.METHOD, reserved_cache_bytes=reserved)
    except (RuntimeError, MemoryError) as error:
        log.debug("The static step was not kept", exc_info=True)
        note = without_fast_gpu(summarise(error))
    static_loader.release_device_memory(config)
    info = replace(info, notes=(note, *info.notes))
    return _load_in_transformers(checkpoint, tokenizer, info, options, on_progress)


def _is_on_first_device(runner: Runner, config: DeviceConfig) -> bool:
    """Returns whether none of a transformers model is on a further GPU, or offloaded."""
    assert isinstance(runner, TransformersRunner)
    devices = {parameter.device for parameter in runner.model.parameters()}
    return all(device.type == config.device and not device.index for device in devices)


def _load_fused(
    checkpoint: Checkpoint,
    tokenizer: Tokenizer,
    info: ModelInfo,
    options: LoadOptions,
    on_progress: OnProgress,
) -> tuple[LoadedModel, ModelInfo]:
    from .fused_loader import METHOD, load_described  # imports numba, which a GPU has no use for

    source = checkpoint.weight_source(info.context_length, options, on_progress)
    threads = torch.get_num_threads()
    model = load_described(source, tokenizer, options, threads, on_progress)
    method = METHOD
    if (options.load_in_4bit or options.load_in_8bit) and not checkpoint.is_quantised:
        method += f", with {4 if options.load_in_4bit else 8}-bit weights"
    notes = info.notes
    if info.supports_vision:
        notes += ("This model reads only text here: with quantised weights, images need a GPU.",)
    return model, replace(info, method=method, notes=notes, supports_vision=False)


def _load_in_transformers(
    checkpoint: Checkpoint,
    tokenizer: Tokenizer,
    info: ModelInfo,
    options: LoadOptions,
    on_progress: OnProgress,
) -> tuple[LoadedModel, ModelInfo]:
    device_config = info.device_config
    model = checkpoint.load_model(device_config, options, on_progress)
    runner: Runner = Seq2SeqRunner(model) if info.is_encoder_decoder else TransformersRunner(model)
    weight_bytes = model.get_memory_footprint()
    notes = _offload_notes(model) + quantisation.notes(options, device_config)
    method = "transformers"
    if device_config.kernels and not checkpoint.is_quantised:
        from .runners.transformers.on_kernels import move_to_kernels  # imports numba

        weight_bytes, kernel_notes = move_to_kernels(
            model, runner, tokenizer.probe, options.load_in_8bit, on_progress
        )
        notes += kernel_notes
        method = "transformers on Inglenook's kernels"
        if options.load_in_8bit:
            method += ", with 8-bit weights"

    on_progress(Progress(f"Trying {device_config}"))
    logits = trial_step(runner, tokenizer.probe)
    if isinstance(runner, TransformersRunner):
        notes += detect_capabilities(runner, tokenizer.probe, logits[-1:])
    budgets.release_freed_memory()

    free_bytes = torch.cuda.mem_get_info()[0] if device_config.device == "cuda" else free_ram()
    prompt_chunk = budgets.MAX_PROMPT_CHUNK
    if device_config.device == "cpu":
        parameters = model.num_parameters()
        prompt_chunk = budgets.cpu_prompt_chunk(torch.get_num_threads(), parameters, parameters)
    loaded_model = LoadedModel(
        runner,
        tokenizer,
        cache_budget_bytes=budgets.cache_budget(weight_bytes, free_bytes),
        prompt_chunk=prompt_chunk,
        speculative_decoding=options.speculative_decoding,
        can_resume=isinstance(runner, TransformersRunner) and runner.can_resume,
        is_encoder_decoder=info.is_encoder_decoder,
    )
    return loaded_model, replace(info, method=method, notes=(*notes, *info.notes))


def _image_processor(
    checkpoint: Checkpoint, options: LoadOptions
) -> tuple[ImageProcessor | None, list[str]]:
    """Returns the image processor if there is one, and a note for the user if it did not load."""
    if not (checkpoint.takes_images and options.vision):
        return None, []
    try:
        return checkpoint.load_image_processor(), []
    except BrokenModel as error:
        return None, [f"This model reads only text here, because {error}"]


def _offload_notes(model: PreTrainedModel) -> list[str]:
    """Returns a note for the user if the weights are split over several devices."""
    devices = {str(device) for device in (getattr(model, "hf_device_map", None) or {}).values()}
    if len(devices) < 2:
        return []
    names = {"cpu": "RAM", "disk": "the disk"}
    spread = ", ".join(names.get(device, f"GPU {device}") for device in sorted(devices))
    cost = " That is much slower." if devices & names.keys() else ""
    return [f"The model is spread over {spread}.{cost}"]
