"""Settles all that can be known before a load: the files, the loader, the options and the fit."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ... import memory
from ...backends.base import ModelSource
from ...errors import BrokenModel, ModelTooLarge
from ...library.models.fit_estimate import FreeMemory, MemoryEstimate, estimate, fit_advice
from ...library.models.gguf_files import read_gguf_header
from ...library.models.gguf_roles import find_projector, require_text_model
from ...library.models.library import ModelLibrary
from ...library.models.metadata import GGUF, ModelMetadata, read_metadata
from ...library.models.ollama import require_standard_gguf
from ...library.models.ollama_template import ollama_template
from ...library.models.remotes import RemoteServers
from ...types import LoadOptions, ModelInfo
from .draft_choice import DraftChoice, choose_draft, find_draft, unused_draft
from .loader_choice import (
    REMOTE_CHOICE,
    LoaderChoice,
    choice_after_failure,
    choose_loader,
    device_notes,
    gpus_for_gguf,
)
from .settings import LoadOverrides, ModelSettingsStore


@dataclass(frozen=True)
class Plan:
    """Everything that is decided about a load before it starts."""

    name: str
    source: ModelSource
    loader: LoaderChoice
    # The options as they were asked for.
    requested: LoadOptions
    # The options with every choice made, as the loader gets them.
    options: LoadOptions
    # A remote model has neither of these.
    metadata: ModelMetadata | None = None
    fit: MemoryEstimate | None = None
    # What the user has asked for and does not get.
    notes: tuple[str, ...] = ()

    @property
    def is_too_large(self) -> bool:
        return self.fit is not None and self.fit.verdict == "too large"

    def applied_to(self, info: ModelInfo) -> ModelInfo:
        """Adds what the plan decided to what the backend reports."""
        info = replace(info, notes=(*self.notes, *info.notes))
        if self.fit and self.fit.is_shortened:
            note = f"The context is {self.fit.context:,} tokens, to fit in memory."
            info = replace(info, notes=(*info.notes, note))
        if self.options.chat_template and not info.applies_chat_template:
            info = replace(info, chat_template=self.options.chat_template)
        return info


class Planner:
    """Finds models by name, and plans their loads."""

    def __init__(
        self, library: ModelLibrary, remotes: RemoteServers, settings_store: ModelSettingsStore
    ) -> None:
        self.library = library
        self.settings_store = settings_store
        self._remotes = remotes

    def names(self) -> list[str]:
        """Returns the name of every model that can be chosen."""
        return [*self.library.installed(), *self._remotes.models()]

    def source(self, name: str) -> ModelSource:
        """Returns a model's path or remote server, or raises NotFound."""
        remote = self._remotes.models()
        source = self.library.installed().get(name) or remote.get(name)
        if source is None:
            raise self.library.not_found(name, list(remote))
        return source

    def plan(
        self,
        name: str,
        overrides: LoadOverrides,
        free_memory: FreeMemory,
        engine_failure: str | None = None,
    ) -> Plan:
        """Plans a load. Raises ModelTooLarge if it cannot fit, unless the options say to try.

        `engine_failure` is why Inglenook's engine has just failed to load this GGUF file.
        """
        source = self.source(name)

        def plan_with(changes: LoadOverrides) -> Plan:
            return self.estimate_plan(
                name, source, overrides | changes, free_memory, engine_failure
            )

        plan = plan_with({})
        if plan.metadata and plan.is_too_large and plan.requested.fit_check:
            remedy = fit_advice(plan.metadata, lambda changes: not plan_with(changes).is_too_large)
            raise ModelTooLarge(f"{name} needs about {plan.fit}. {remedy}")
        return plan

    def estimate_plan(
        self,
        name: str,
        source: ModelSource,
        overrides: LoadOverrides,
        free_memory: FreeMemory,
        engine_failure: str | None = None,
    ) -> Plan:
        """Plans a load, whether or not the model fits."""
        requested = self.settings_store.options(name, overrides)
        if not isinstance(source, Path):
            return _remote_plan(name, source, requested)
        metadata = read_metadata(source)
        is_gguf = metadata.format == GGUF
        if is_gguf:
            require_text_model(source)
            if not requested.llama_server:  # the user's own build may have Ollama's patches
                require_standard_gguf(source)
        elif "device" not in self.settings_store.flags(name):
            # A flag is left to the worker, which may find a GPU that is not detected here.
            _require_torch_device(requested.device)
        projector = None
        if is_gguf and requested.vision:
            projector = requested.mmproj or find_projector(source)
        loras = self._lora_paths(name, requested, is_gguf)
        template = requested.chat_template or ollama_template(source)
        options = replace(requested, loras=loras, mmproj=projector, chat_template=template)

        if engine_failure:
            loader = choice_after_failure(engine_failure)
        else:
            is_required = self.settings_store.requires_loader(name, requested)
            loader = choose_loader(source, metadata, options, free_memory, is_required)
        draft = self._draft(name, metadata, loader, options)
        options = replace(
            options,
            loader=loader.name,
            cpu_kernels=loader.cpu_kernels,
            draft_model=str(draft.path) if draft.path else None,
            mmproj=projector if loader.name == "llama.cpp" else None,
            # If the file is at fault, llama.cpp would load it all the same, and write nonsense.
            check_weights=bool(engine_failure),
        )
        if is_gguf and loader.name == "inglenook":
            options = replace(
                options, device="cpu", dtype=None, load_in_4bit=False, load_in_8bit=False
            )
        if is_gguf and free_memory.vram is not None and not gpus_for_gguf(loader, options):
            free_memory = replace(free_memory, vram=None)

        projector_bytes = read_gguf_header(options.mmproj).size if options.mmproj else 0
        fit = estimate(
            metadata, options, free_memory, projector_bytes, draft.metadata, loader.is_fused
        )
        if not requested.context_length and (fit.is_shortened or is_gguf):
            options = replace(options, context_length=fit.context)
        if loader.name == "llama.cpp" and fit.verdict == "fits":
            # On a CPU, llama.cpp repacks most weights, and a mapped file would stay beside them.
            on_gpu = bool(gpus_for_gguf(loader, options))
            options = replace(options, mmap=options.mmap and on_gpu)
        notes = (*loader.notes, *draft.notes)
        if is_gguf:
            notes += device_notes(loader, requested)
        return Plan(name, source, loader, requested, options, metadata, fit, notes)

    def _draft(
        self, model: str, metadata: ModelMetadata, loader: LoaderChoice, options: LoadOptions
    ) -> DraftChoice:
        """Finds the draft model that the options name. Only a flag may give a path."""
        name = options.draft_model
        if not name:
            return DraftChoice()
        is_from_flag = name == self.settings_store.flags(model).get("draft_model")
        path = find_draft(self.library, name, may_be_path=is_from_flag)
        if path:
            return choose_draft(name, path, metadata, loader, options)
        return unused_draft(name, "no installed model has that name")

    def _lora_paths(self, model: str, options: LoadOptions, is_gguf: bool) -> tuple[str, ...]:
        """Finds the LoRA adapters that the options name. Only a flag may give a path."""
        from_flags = self.settings_store.flags(model).get("loras", ())
        paths = []
        for name in options.loras:
            path = self._find_lora(name, may_be_path=name in from_flags)
            if path.is_dir() == is_gguf:
                needed = "a GGUF file" if path.is_dir() else "a folder in peft's format"
                raise BrokenModel(
                    f"the LoRA {name} is in another format. This model needs {needed}.", "loras"
                )
            paths.append(str(path))
        return tuple(paths)

    def _find_lora(self, name: str, may_be_path: bool) -> Path:
        adapters = self.library.adapters()
        if name in adapters:
            return adapters[name]
        if may_be_path and os.path.exists(name):  # noqa: PTH110 - unlike Path's, it never raises
            return Path(name).absolute()
        known = f"Installed: {', '.join(adapters)}." if adapters else "None is installed."
        raise BrokenModel(f"there is no LoRA named {name!r}. {known}", "loras")


def _require_torch_device(device: str | None) -> None:
    if device and device not in ("cpu", memory.torch_gpu_device()):
        problem = f"its device is set to {device.upper()}, and PyTorch has no such GPU here."
        raise BrokenModel(problem, "device")


def _remote_plan(name: str, source: ModelSource, requested: LoadOptions) -> Plan:
    options = replace(requested, loader="remote", cpu_kernels=False, draft_model=None)
    draft = DraftChoice()
    if requested.draft_model:
        draft = unused_draft(requested.draft_model, REMOTE_CHOICE.reason)
    return Plan(name, source, REMOTE_CHOICE, requested, options, notes=draft.notes)
