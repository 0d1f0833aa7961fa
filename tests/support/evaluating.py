"""Tiny models to evaluate, on an engine that runs in the test's own process."""

import queue
import threading

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from modules.callbacks import Failed
from modules.engine.core.scheduler import Scheduler
from modules.errors import GenerationFailed
from modules.types import PromptInput

from . import engines, tiny_models

TEXT = " ".join(
    f"Log {day}: Zoë lit the {thing} at {day % 7 + 3} and wrote {day * 37} lines about 火."
    for day, thing in enumerate(["fire", "lamp", "stove", "candle"] * 3)
)
OTHER_TEMPLATE = (
    "{% for m in messages %}### {{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}### assistant: {% endif %}"
)


def save_models(folder):
    """Saves `exact`, two copies with noise in their weights, and `other`, with its own tokens."""
    for name, noise in [("exact", 0), ("near", 0.002), ("far", 0.02)]:
        model = tiny_models.build("llama")
        with torch.no_grad():
            for weight in model.parameters():
                weight += noise * torch.randn_like(weight)
        tiny_models.save(model, folder / name, tiny_models.CHATML)
    tiny_models.build("llama", vocab_size=300).save_pretrained(folder / "other")
    _word_tokenizer().save_pretrained(folder / "other")
    return folder


def _word_tokenizer():
    """It has tokens of several bytes, and adds no BOS."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=list(tiny_models.SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([TEXT], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="</s>", chat_template=OTHER_TEMPLATE
    )


class InProcessLauncher:
    """It records the requests, and holds back the models in `held` until `resume` is set."""

    def __init__(self):
        self.requests = []
        self.held = set()
        self.resume = threading.Event()

    def __call__(self, folder, options, on_progress, cancelled):
        model, info = engines.load(folder, context_length=options.context_length, threads=1)
        return InProcessBackend(self, folder.name, model, info)


class InProcessBackend:
    """Runs each request to its end, on a thread of its own."""

    resident_bytes = 0

    def __init__(self, launcher, name, model, info):
        self.info = info
        self.alive = True
        self.decode = model.decode
        self._launcher = launcher
        self._name = name
        self._model = model
        self._schedulers = queue.SimpleQueue()
        self._schedulers.put(Scheduler(model, parallel=1))

    def encode(self, text, add_special_tokens, images=()):
        return self._model.encode(PromptInput(text, add_special_tokens))

    def generate(self, request, callback):
        self._launcher.requests.append((self._name, request))
        cancelled = threading.Event()
        threading.Thread(target=self._run, args=[request, callback, cancelled], daemon=True).start()
        return cancelled.set

    def close(self):
        self.alive = False

    def _run(self, request, callback, cancelled):
        while self._name in self._launcher.held and not self._launcher.resume.wait(0.005):
            if cancelled.is_set() or not self.alive:
                callback(Failed(GenerationFailed("The model was unloaded.")))
                return
        scheduler = self._schedulers.get()
        scheduler.add(0, request, callback)
        while scheduler.busy:
            scheduler.step()
        self._schedulers.put(scheduler)
