"""Turns a checkpoint and a placement into an engine that has been seen to work."""

import numpy as np
import psutil
import torch
from transformers import PreTrainedModel

from ..boundary import LoadOptions, ModelInfo, Placement
from ..callbacks import OnProgress, Progress
from .checkpoint import Checkpoint
from .resume_check import can_resume
from .runner import Feed, Runner
from .scheduler import Engine
from .seq2seq_runner import Seq2SeqRunner
from .torch_runner import TorchRunner
from .vocabulary import Vocabulary

MIN_CACHE_BUDGET = 256 * 2**20


def load_engine(
    checkpoint: Checkpoint, placement: Placement, options: LoadOptions, on_progress: OnProgress
) -> tuple[Engine, ModelInfo]:
    if options.threads:
        torch.set_num_threads(options.threads)
    model = checkpoint.load_model(placement, on_progress)
    is_encoder_decoder = bool(model.config.is_encoder_decoder)
    runner: Runner = Seq2SeqRunner(model) if is_encoder_decoder else TorchRunner(model)
    text_config = model.config.get_text_config(decoder=True)
    ends = [getattr(c, "eos_token_id", None) for c in (model.generation_config, text_config)]
    vocabulary = Vocabulary(checkpoint.tokenizer, ends)
    engine = Engine(runner, vocabulary, _cache_budget(model, placement), is_encoder_decoder)

    on_progress(Progress(f"Trying {placement}"))
    trial_step(engine)

    notes = _spread_notes(model)
    if isinstance(runner, TorchRunner) and not can_resume(runner, _trial_prompt(engine)):
        runner.can_resume = False
        notes.append("This architecture has to read the whole chat again for every reply.")
    context = options.context_length or checkpoint.default_context
    if (limit := checkpoint.context_limit) and context > limit:
        notes.append(f"The context is {limit:,} tokens, the most that this model reads.")
        context = limit
    special_tokens = {name: str(t) for name, t in checkpoint.tokenizer.special_tokens_map.items()}
    template = checkpoint.chat_template
    return engine, ModelInfo(
        placement, context, is_encoder_decoder, template, special_tokens, tuple(notes)
    )


def trial_step(engine: Engine) -> None:
    """Read a prompt and decode a token, which reaches the kernels that a driver may get wrong."""
    prompt = _trial_prompt(engine)
    cache = engine.runner.new_cache()
    for tokens in (prompt, prompt[-1:]):
        [logits] = engine.runner.run([Feed(cache, tokens, logit_rows=1)])
        if not np.isfinite(logits.max()):
            raise FloatingPointError("the trial step gave NaN")


def _trial_prompt(engine: Engine) -> list[int]:
    return engine.vocabulary.encode("The fire is lit, so come in.", add_special_tokens=True)


def _cache_budget(model: PreTrainedModel, placement: Placement) -> int:
    """Idle caches may take half as much as the weights, and a quarter of what is free."""
    on_cuda = placement.device == "cuda"
    free = torch.cuda.mem_get_info()[0] if on_cuda else psutil.virtual_memory().available
    return int(min(max(MIN_CACHE_BUDGET, model.get_memory_footprint() // 2), free // 4))


def _spread_notes(model: PreTrainedModel) -> list[str]:
    places = {str(place) for place in (getattr(model, "hf_device_map", None) or {}).values()}
    if len(places) < 2:
        return []
    names = {"cpu": "RAM", "disk": "the disk"}
    spread = ", ".join(names.get(place, f"GPU {place}") for place in sorted(places))
    cost = " That is much slower." if places & names.keys() else ""
    return [f"The model is spread over {spread}.{cost}"]
