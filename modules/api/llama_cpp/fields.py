"""llama.cpp's names for sampling parameters and output formats, which other dialects take too."""

import json
from typing import Annotated, Any

from pydantic import Field, model_validator

from ...backends.llama_cpp.requests import SAMPLER_PARTS
from ...backends.llama_cpp.requests import SAMPLERS as LLAMA_CPP_NAMES
from ...client_requests.base import JsonObject
from ...client_requests.sampling import UNLIMITED_TOKENS, SamplingBody
from ...generation.grammar.compiler import LENIENT
from ...params import PARAMS
from ...types import Json, OutputKind

# For each of llama.cpp's samplers, the samplers here that make it up.
SAMPLERS = {name: SAMPLER_PARTS.get(name, (name,)) for name in LLAMA_CPP_NAMES.values()}
# The parameter that turns a sampler on, where it has another name than the sampler.
SWITCHES = {"dry": "dry_multiplier", "xtc": "xtc_probability", "adaptive_p": "adaptive_target"}
# In llama.cpp, -1 turns these off.
OFF_AT_MINUS_ONE = ("top_n_sigma", "adaptive_target")


class LlamaCppSampling(SamplingBody):
    """Sampling parameters under llama.cpp's names. Where both are sent, Inglenook's name wins."""

    # A value below 1 means no limit.
    n_predict: int = Field(default=-1, le=UNLIMITED_TOKENS)
    repeat_penalty: Annotated[float, PARAMS["repetition_penalty"]] | None = None
    # -1 means the whole context, and 0 turns the penalty off.
    repeat_last_n: Annotated[int, Field(ge=-1, le=UNLIMITED_TOKENS)] | None = None
    mirostat: Annotated[int, PARAMS["mirostat_mode"]] | None = None
    dynatemp_range: float = Field(default=0, ge=0, allow_inf_nan=False)
    # The samplers to run, in order.
    samplers: list[str] | str = []

    @model_validator(mode="before")
    @classmethod
    def _convert_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        off = {name: 0 for name in OFF_AT_MINUS_ONE if data.get(name) == -1}
        return {**data, **off, **_biases_and_bans(data.get("logit_bias"))}

    @property
    def explicit_sampling(self) -> Json:
        values = self._renamed_values() | super().explicit_sampling
        listed = self.samplers.split(";") if isinstance(self.samplers, str) else self.samplers
        names = ["typ_p" if name == "typical_p" else name for name in listed]
        order = [sampler for name in names for sampler in SAMPLERS.get(name, ())]
        if not order or "sampler_priority" in values:
            return values
        left_out = {sampler for parts in SAMPLERS.values() for sampler in parts} - set(order)
        for sampler in left_out:
            values.pop(SWITCHES.get(sampler, sampler), None)
        return values | {"sampler_priority": order}

    def _renamed_values(self) -> Json:
        values: Json = {"repetition_penalty": self.repeat_penalty, "mirostat_mode": self.mirostat}
        if self.n_predict > 0:
            values["max_new_tokens"] = self.n_predict
        if self.repeat_last_n == 0:
            values["repetition_penalty"] = 1
        elif self.repeat_last_n is not None:
            values["repetition_penalty_range"] = max(self.repeat_last_n, 0)
        if self.dynatemp_range:
            values["dynamic_temperature"] = True
            values["dynatemp_low"] = max(self.temperature - self.dynatemp_range, 0)
            values["dynatemp_high"] = self.temperature + self.dynatemp_range
        return {name: value for name, value in values.items() if value is not None}


class LlamaCppFields(LlamaCppSampling):
    """llama.cpp's sampling parameters, and its two fields for an output format."""

    gbnf: str = Field(default="", alias="grammar")
    json_schema: JsonObject | None = None

    def output_constraint(self) -> tuple[OutputKind, str, str]:
        # Clients that serve several servers send one grammar under both names.
        if self.grammar_string.strip():
            return super().output_constraint()
        if self.gbnf.strip():
            return "gbnf", self.gbnf, "grammar"
        # They also send both fields empty.
        if self.json_schema is None or (not self.json_schema and "gbnf" in self.model_fields_set):
            return super().output_constraint()
        return "json_schema", json.dumps({**self.json_schema, "x-guidance": LENIENT}), "json_schema"


def _biases_and_bans(logit_bias: Any) -> Json:
    """Converts llama.cpp's `logit_bias`: pairs of a token and a bias, where false is a ban."""
    pairs = list(logit_bias.items()) if isinstance(logit_bias, dict) else logit_bias
    if not (isinstance(pairs, list) and pairs and all(map(_is_pair, pairs))):
        return {}
    bans = [token for token, bias in pairs if bias is False]
    biases = {token: bias for token, bias in pairs if bias is not False}
    return {"logit_bias": biases, "custom_token_bans": bans} if bans else {"logit_bias": biases}


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], int | str)
