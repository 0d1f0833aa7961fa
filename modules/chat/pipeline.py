"""Takes a request from the page, an API or Python to a stream of tokens."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from ..callbacks import TokenStream
from ..errors import Cancelled, ModelHung
from ..generation.generate import Generation, GenerationOptions, generate, read_ahead
from ..generation.models.background import BackgroundLease
from ..generation.models.handle import ModelHandle
from ..generation.models.manager import ModelManager
from ..generation.prompt import Prompt
from ..jobs import call_in_thread, wait_unless_cancelled
from ..library.saved_caches import SavedCaches
from .prompt.builder import PromptBuilder
from .prompt.request import PromptRequest
from .token_branching import wrong_model_for_tokens


@dataclass(frozen=True, kw_only=True)
class GenerationRequest(GenerationOptions):
    """All that is needed for one reply, as plain data."""

    prompt: PromptRequest
    # A shorter context than the model's.
    context_limit: int | None = None
    # The only model that may answer. With None, the loaded one does.
    required_model: str | None = None


class GenerationPipeline:
    """Leases the model, builds the prompt, runs the prompt hooks and starts the generation."""

    def __init__(
        self, models: ModelManager, builder: PromptBuilder, saved_caches: SavedCaches
    ) -> None:
        self._models = models
        self._builder = builder
        self._saved_caches = saved_caches

    def start(
        self, request: GenerationRequest, cancelled: threading.Event | None = None
    ) -> Generation:
        """Starts a reply. `cancelled` interrupts the wait for the model and for the prompt."""
        if cancelled is None:
            return self._start_or_restart(request, None)
        starting = call_in_thread(partial(self._start_or_restart, request, cancelled))
        if not wait_unless_cancelled(starting, cancelled):
            starting.add_done_callback(_cancel_if_started)
            raise Cancelled("Stopped.")
        return starting.result()

    def _start_or_restart(
        self, request: GenerationRequest, cancelled: threading.Event | None
    ) -> Generation:
        try:
            return self._start(request, cancelled)
        except ModelHung:  # nothing has been generated yet, and the next lease restarts the model
            return self._start(request, cancelled)

    def _start(self, request: GenerationRequest, cancelled: threading.Event | None) -> Generation:
        model = self._models.lease(cancelled).with_context_limit(request.context_limit)
        try:
            prompt = self._build_prompt(request, model)
            self._allow_saving(request)
            return generate(model, prompt, request)
        except BaseException:
            model.release()
            raise

    def start_in_background(self, request: GenerationRequest, lease: BackgroundLease) -> Generation:
        """Starts a reply on an idle model. It is cancelled as soon as the lease is pre-empted."""
        prompt = self._build_prompt(request, lease.model)
        if lease.is_preempted:
            raise Cancelled("The model is needed for something else.")
        generation = generate(lease.model, prompt, replace(request, is_background=True))
        lease.cancel_when_preempted(generation.stream.cancel)
        return generation

    def read_ahead(self, request: GenerationRequest) -> TokenStream:
        """Starts reading a prompt into the cache. A switch of model does not wait for that."""
        with self._models.lease() as model:
            prompt = self._build_prompt(request, model)
            self._allow_saving(request)
            return read_ahead(model, prompt, request)

    def preview(self, request: GenerationRequest) -> Prompt:
        """Returns the prompt that the model would get, and generates nothing."""
        with self._models.lease() as model:
            return self._build_prompt(request, model)

    def _allow_saving(self, request: GenerationRequest) -> None:
        if request.saves_cache and request.chat_id:
            self._saved_caches.allow(request.chat_id)

    def _build_prompt(self, request: GenerationRequest, model: ModelHandle) -> Prompt:
        _check_model(request, model)
        prompt = self._builder.build(request.prompt, model)
        hook_context = replace(prompt.hook_context, sampling=request.sampling.model_dump())
        return _apply_prompt_hooks(replace(prompt, hook_context=hook_context), model)


def _cancel_if_started(starting: Future[Generation]) -> None:
    if not starting.exception():
        starting.result().stream.cancel()


def _check_model(request: GenerationRequest, model: ModelHandle) -> None:
    wanted = request.required_model
    if wanted in (None, model.name):
        return
    if request.forced_tokens:
        raise wrong_model_for_tokens(wanted)
    raise Cancelled("Another model was chosen in the meantime.")


def _apply_prompt_hooks(prompt: Prompt, model: ModelHandle) -> Prompt:
    """Lets extensions change the prompt's text. A raw prompt is their input as well."""
    hooks = model.hooks
    text = prompt.text
    if not prompt.hook_context.is_chat:
        text = hooks.text("input", text, prompt.hook_context)
    text = hooks.text("prompt", text, prompt.hook_context)
    if text == prompt.text:
        return prompt
    if prompt.prompt_input.chat:
        for name in hooks.extensions_with("prompt"):
            hooks.report(name, "a remote server makes the prompt itself, so it cannot be changed")
        return prompt
    prompt_input = replace(prompt.prompt_input, text=text)
    return replace(prompt, prompt_input=prompt_input, tokens=model.encode(prompt_input))
