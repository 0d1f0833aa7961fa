"""Saves each model's settings, and combines them with the flags and one load's overrides."""

import re
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from ...errors import InglenookError
from ...library.models.hub import HubRef
from ...owners import LOCAL_OWNER
from ...settings import Settings
from ...store.preferences import Preferences
from ...types import LoadOptions

LoadOverrides = dict[str, Any]

# These files are made for one model, so as flags they apply only to --model.
MODEL_SPECIFIC_FLAGS = ("loras", "mmproj", "draft_model")
# These are one choice in the page.
QUANTISATION_OPTIONS = {"load_in_8bit", "load_in_4bit"}
# The names of loaders in lower case, without punctuation. TextGen spells llama.cpp in many ways.
LOADER_SPELLINGS = {
    "auto": "auto",
    "inglenook": "inglenook",
    "llamacpp": "llama.cpp",
    "llamacpphf": "llama.cpp",
}


class OptionName(NamedTuple):
    """What a load option is called in a model's settings, and on the command line."""

    label: str
    flag: str


# The options that an error may blame, as its `field`.
OPTION_NAMES = {
    "device": OptionName("Device", "--device"),
    "dtype": OptionName("Precision", "--dtype"),
    "threads": OptionName("CPU threads", "--threads"),
    "load_in_8bit": OptionName("Quantisation", "--load-in-8bit"),
    "load_in_4bit": OptionName("Quantisation", "--load-in-4bit"),
    "gpu_layers": OptionName("GPU layers", "--gpu-layers"),
    "cache_type": OptionName("KV cache type", "--cache-type"),
    "loras": OptionName("LoRA adapters", "--lora"),
    "loader": OptionName("Loader", "--loader"),
}


def loader_named(text: str) -> str | None:
    """Returns "auto", "inglenook" or "llama.cpp", or None for a loader that Inglenook lacks."""
    return LOADER_SPELLINGS.get(re.sub(r"[\W_]", "", text.lower()))


class ModelSettings(BaseModel):
    """The load options that the page or an API may set. They hold no paths and run no code."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_max_length=1000)

    context_length: Annotated[int, Field(ge=16, le=2**24)] | None = None
    device: Literal["cuda", "mps", "cpu"] | None = None
    dtype: Literal["float32", "float16", "bfloat16"] | None = None
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    load_in_8bit: bool = False
    load_in_4bit: bool = False
    gpu_layers: int = Field(default=-1, ge=-1, le=9999)
    cache_type: Literal["fp16", "q8_0", "q4_0"] = "fp16"
    loras: tuple[str, ...] = ()
    vision: bool = True
    loader: Literal["inglenook", "llama.cpp"] | None = None
    draft_model: str | None = None

    def rebased(self, base: Self, latest: Self) -> Self:
        """Returns `latest` with what these settings have changed in `base`."""
        changed = {name for name, value in self if value != getattr(base, name)}
        if changed & QUANTISATION_OPTIONS:
            changed |= QUANTISATION_OPTIONS
        return latest.model_copy(update={name: getattr(self, name) for name in changed})


class ModelSettingsStore:
    """Stores each model's settings, and knows which load options the flags have set."""

    def __init__(self, settings: Settings, preferences: Preferences) -> None:
        self._preferences = preferences
        self._flags: LoadOverrides = {}
        for option in fields(LoadOptions):
            value = getattr(settings.load, option.name)
            if value != option.default or option.name in settings.pinned:
                self._flags[option.name] = value
        # The library's name for --model.
        self.flagged_model = settings.model

    def saved(self, model: str) -> ModelSettings:
        text = self._preferences.get(LOCAL_OWNER, f"load:{model}")
        return ModelSettings.model_validate_json(text or "{}")

    def save(self, model: str, settings: ModelSettings) -> None:
        text = settings.model_dump_json(exclude_defaults=True)
        self._preferences.set(LOCAL_OWNER, f"load:{model}", text)

    def forget(self, model: str) -> None:
        self._preferences.delete(f"load:{model}")

    def with_remedy(self, model: str, error: InglenookError) -> str:
        """Returns an error's message, and where to change the load option that it blames."""
        option = error.field or ""
        if option not in OPTION_NAMES:
            return str(error)
        label, flag = OPTION_NAMES[option]
        if option in self.flags(model):
            return f"{error} Change or leave out {flag}."
        if option in self.saved(model).model_fields_set:
            return f"{error} Change {label} in the model's settings under Models."
        return str(error)

    def flags(self, model: str) -> LoadOverrides:
        """Returns the load options that the command line sets for a model."""
        return {
            name: value
            for name, value in self._flags.items()
            if self._is_flagged(model) or name not in MODEL_SPECIFIC_FLAGS
        }

    def options(self, model: str, changes: LoadOverrides) -> LoadOptions:
        """Returns a model's load options. `changes` override flags, which override settings."""
        return replace(LoadOptions(), **{**dict(self.saved(model)), **self.flags(model), **changes})

    def options_for_new_model(self) -> LoadOptions:
        """Returns the load options that a model would have once it is downloaded."""
        flags = {k: v for k, v in self._flags.items() if k not in MODEL_SPECIFIC_FLAGS}
        return LoadOptions(**flags)

    def requires_loader(self, model: str, options: LoadOptions) -> bool:
        """Returns whether the options' loader was chosen for this very model.

        For any model but --model, --loader is a preference, which must not keep it from loading.
        """
        return self._is_flagged(model) or options.loader != self._flags.get("loader")

    def _is_flagged(self, model: str) -> bool:
        if f"{model}/".startswith(f"{self.flagged_model}/"):
            return True
        # "owner/repository:Q4_K_M" gets its name in the library only once it is downloaded.
        on_hub = HubRef.from_name(self.flagged_model or "")
        return bool(on_hub and on_hub.find_in([model]))
