"""Adapts TextGen's `logits_processor_modifier` and `tokenizer_modifier`, which work on tensors."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ...generation.hooks import ReplyStart
from ...types import LogitsProcessor
from .tokenizer import using_backend

LOGITS_HOOKS = ("tokenizer_modifier", "logits_processor_modifier")


def make_processor(
    script: ModuleType, state: dict[str, Any], start: ReplyStart, report: Callable[[str], None]
) -> LogitsProcessor:
    """Lets a script see a reply's prompt, and returns the processors that it asks for, as one."""
    # The web process has no torch of its own. Such a script has imported it already.
    torch = importlib.import_module("torch")
    processors: list[Callable[[Any, Any], Any]] = []
    with using_backend(start.backend):
        if hasattr(script, "tokenizer_modifier"):
            prompt_ids = torch.tensor([start.tokens])
            _, ids, embeddings = script.tokenizer_modifier(state, start.text, prompt_ids, None)
            if ids.tolist() != [start.tokens] or embeddings is not None:
                report("its tokenizer_modifier can read a prompt here, but cannot change it")
        if hasattr(script, "logits_processor_modifier"):
            returned = script.logits_processor_modifier(processors, torch.tensor([start.tokens]))
            if returned is not None:
                processors = list(returned)

    def process(tokens: list[int], logits: Any) -> Any:
        input_ids = torch.tensor([tokens])
        scores = torch.from_numpy(logits)[None]
        with using_backend(start.backend):
            for processor in processors:
                scores = processor(input_ids, scores)
        return scores[0].detach().float().numpy()

    return process
