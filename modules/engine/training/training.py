"""Loads a model with a new adapter, trains that, and has the model answer without and with it."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import transformers
from peft import LoraConfig, get_peft_model
from transformers.pytorch_utils import Conv1D

from ...callbacks import Progress
from ...errors import ModelTooLarge, summarise
from ..device import input_device
from ..tokenizer import Tokenizer
from ..weights.checkpoint import Checkpoint
from .messages import Comparison, Ended, Probe, Recipe, Train
from .model_facts import adapted_layers
from .run_folder import RunFolder
from .trainer import SEED, AdapterTrainer, Reporter

log = logging.getLogger(__name__)

# The adapter's output is scaled by alpha over the rank. A fixed alpha keeps the best learning rate
# about the same for every rank.
ALPHA = 32

Send = Callable[[object], None]


def train(request: Train, send: Send, stopping: threading.Event) -> Ended:
    if not request.verbose:
        transformers.logging.set_verbosity_error()
    # Near a loss of 0, gradients become denormal numbers, on which many CPUs are very slow.
    torch.set_flush_denormal(True)
    if request.options.threads:
        torch.set_num_threads(request.options.threads)
    folder = RunFolder(request.folder)
    recipe = folder.recipe()
    checkpoint = Checkpoint(request.path, request.options.trust_remote_code, request.scratch)
    model = _model_with_adapter(checkpoint, recipe, request, send)

    trainer = AdapterTrainer(model, recipe, folder)
    trainer.add_callback(Reporter(trainer, folder, request.checkpoint_seconds, send, stopping))
    trainer.train(resume_from_checkpoint=str(folder.checkpoint) if folder.checkpoint else None)
    folder.publish_adapter()
    if trainer.state.global_step < len(recipe.steps):
        return Ended(is_complete=False, comparisons=[])

    send(Progress("Comparing before and after"))
    model.eval()
    tokenizer = checkpoint.reply_tokenizer()
    comparisons = []
    try:
        for probe in recipe.probes:
            if stopping.is_set():
                break
            comparisons.append(_compare(model, tokenizer, probe))
    except Exception as error:  # the adapter is sound all the same
        log.warning("Before and after could not be compared: %s.", summarise(error))
    return Ended(is_complete=True, comparisons=comparisons)


def _model_with_adapter(checkpoint: Checkpoint, recipe: Recipe, request: Train, send: Send) -> Any:
    options = replace(request.options, load_in_4bit=recipe.is_4_bit, load_in_8bit=False, loras=())
    model = checkpoint.load_model(recipe.device_config, options, send)
    if any(parameter.is_meta for parameter in model.parameters()):
        raise ModelTooLarge(
            "Part of the model was offloaded from the GPU, and cannot be trained there. Raise any "
            "--gpu-memory limit, close other programs, or choose a smaller model."
        )
    layers = adapted_layers(model)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=recipe.rank,
        lora_alpha=ALPHA,
        target_modules=list(layers),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
    )
    transformers.set_seed(SEED)
    return get_peft_model(model, config)


def _compare(model: Any, tokenizer: Tokenizer, probe: Probe) -> Comparison:
    with model.disable_adapter():
        before = _answer(model, tokenizer, probe)
    after = _answer(model, tokenizer, probe)
    return Comparison(probe.question, probe.expected, before, after, probe.is_held_back)


def _answer(model: Any, tokenizer: Tokenizer, probe: Probe) -> str:
    """Returns the likeliest continuation of a probe's prompt."""
    prompt = torch.tensor([probe.prompt], device=input_device(model))
    output = model.generate(
        input_ids=prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=probe.max_tokens,
        do_sample=False,
        repetition_penalty=1.0,
        use_cache=True,
        eos_token_id=sorted(tokenizer.end_ids) or None,
    )
    tokens = output[0, len(probe.prompt) :].tolist()
    has_ended = tokens[-1] in tokenizer.end_ids
    text = tokenizer.decode(tokens[:-1]) if has_ended else f"{tokenizer.decode(tokens)}…"
    for stop in probe.stops:
        text = text.partition(stop)[0]
    return text.strip()
