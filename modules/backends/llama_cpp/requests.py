"""Translates a BackendRequest into the body of llama.cpp's /completion."""

import json
import re
from collections.abc import Sequence
from typing import Any

from ...errors import BadInput
from ...param_kinds import parse_biases, parse_words
from ...params import Sampling
from ...types import BackendRequest

UNSUPPORTED_PARAMS = (
    *("tfs", "top_a", "epsilon_cutoff", "eta_cutoff", "smoothing_factor", "smoothing_curve"),
    *("no_repeat_ngram_size", "encoder_repetition_penalty"),
)
SAME_NAMES = (
    *("top_k", "top_p", "min_p", "typical_p", "presence_penalty", "frequency_penalty"),
    *("dry_multiplier", "dry_base", "dry_allowed_length", "xtc_probability", "xtc_threshold"),
    *("mirostat_tau", "mirostat_eta", "adaptive_decay", "dynatemp_exponent"),
)
# llama.cpp's name for each of Inglenook's samplers. Its three penalties are one sampler.
SAMPLERS = {
    "repetition_penalty": "penalties",
    "typical_p": "typ_p",
    **{name: name for name in ("dry", "top_n_sigma", "temperature", "top_k", "top_p", "min_p")},
    **{name: name for name in ("xtc", "adaptive_p")},
}
# What some of llama.cpp's samplers consist of, by Inglenook's names and in llama.cpp's order.
SAMPLER_PARTS = {
    "penalties": ("repetition_penalty", "frequency_penalty", "presence_penalty"),
    "temperature": ("temperature", "dynamic_temperature"),
    "typ_p": ("typical_p",),
}
DEFAULT_TOP_LOGPROBS = 8
# Each sampler walks the whole vocabulary, which for a small model on a GPU takes longer than the
# model does. Where the settings discard the tail anyway, only this many tokens reach them.
CANDIDATES = 1000
MAX_TEMPERATURE_FOR_CANDIDATES = 1.2
# llama.cpp's seeds have 32 bits, and the largest means "random".
SEED_LIMIT = 2**32 - 1
TAG = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")
# llama.cpp refuses an empty list of DRY sequence breakers.
NO_BREAKER = ["\0"]


def completion_body(
    request: BackendRequest, context_length: int, banned_ids: list[int]
) -> dict[str, Any]:
    return {
        **sampling_fields(request, context_length, banned_ids),
        "prompt": request.prompt,
        "n_predict": request.sampling.max_new_tokens,
        # llama.cpp skips those that are more than one token.
        "preserved_tokens": sorted(
            {tag for text in request.keep_special if text for tag in (text, *TAG.findall(text))}
        ),
        "n_probs": (request.top_logprobs or DEFAULT_TOP_LOGPROBS) if request.logprobs else 0,
        "stream": True,
        "cache_prompt": True,
        "return_tokens": True,
        "return_progress": True,
    }


def sampling_fields(
    request: BackendRequest, context_length: int, banned: Sequence[int | str]
) -> dict[str, Any]:
    """Returns the sampling parameters under llama.cpp's names."""
    sampling = request.sampling
    penalty_range = min(sampling.repetition_penalty_range or context_length, context_length)
    return {
        **{name: getattr(sampling, name) for name in SAME_NAMES},
        **_sampler_chain(sampling),
        "seed": sampling.seed % SEED_LIMIT,
        "ignore_eos": request.ignore_eos,
        "repeat_penalty": sampling.repetition_penalty,
        "repeat_last_n": penalty_range,
        "dry_penalty_last_n": penalty_range,
        "dry_sequence_breakers": parse_words(sampling.dry_sequence_breakers) or NO_BREAKER,
        "top_n_sigma": sampling.top_n_sigma or -1,
        "adaptive_target": sampling.adaptive_target or -1,
        "logit_bias": [*parse_biases(sampling.logit_bias), *((token, False) for token in banned)],
    }


def output_format(request: BackendRequest, has_llguidance: bool) -> dict[str, Any]:
    """Returns the fields that constrain the output to the request's grammar, if it has one."""
    grammar = request.grammar
    if not grammar:
        return {}
    if request.reply_start or request.forced_tokens:
        raise BadInput("With llama.cpp, an output format cannot continue a reply that has begun.")
    if has_llguidance:
        return {"grammar": grammar.compiled}
    if grammar.kind == "gbnf":
        return {"grammar": grammar.source}
    if grammar.kind == "regex":
        raise BadInput("This llama.cpp cannot follow a regular expression. Use a GBNF grammar.")
    return {"json_schema": json.loads(grammar.source)}


def single_token(word: str, tokens: list[int]) -> list[int]:
    """Returns the tokens of a banned text. Raises BadInput if there is more than one."""
    if len(tokens) > 1:
        problem = f"llama.cpp can only ban single tokens, and {word!r} is {len(tokens)}."
        raise BadInput(problem, "custom_token_bans")
    return tokens


def as_applied(sampling: Sampling) -> Sampling:
    """Returns the settings with which Inglenook's samplers do what llama.cpp does with these."""
    fields = _sampler_chain(sampling)
    changes: dict[str, Any] = {"temperature_last": False}
    if fields.get("mirostat"):
        names = ["temperature", "mirostat"]
        changes |= {"temperature": fields["temperature"], "dynamic_temperature": False}
    else:
        # Adaptive-p draws the token there, so it always runs last.
        chain = sorted(fields["samplers"], key=lambda name: name == "adaptive_p")
        names = [part for name in chain for part in SAMPLER_PARTS.get(name, (name,))]
        changes["top_k"] = fields.get("top_k", sampling.top_k)
        low, high = sorted([sampling.dynatemp_low, sampling.dynatemp_high])
        changes |= {"dynatemp_low": low, "dynatemp_high": high}
    return sampling.model_copy(update={**changes, "sampler_priority": "\n".join(names)})


def _sampler_chain(sampling: Sampling) -> dict[str, Any]:
    """Returns the fields for the order of the samplers, the temperature and Mirostat."""
    names = [SAMPLERS[name] for name in sampling.sampler_priority.split() if name in SAMPLERS]
    if not sampling.do_sample or not sampling.temperature:
        penalties = [name for name in names if name in ("penalties", "dry")]
        names = [*penalties, "temperature"]
        return {"samplers": names, "temperature": 0, **_candidates_first(sampling, names)}
    if sampling.temperature_last:
        names.sort(key=lambda name: name == "temperature")
    if not sampling.adaptive_target:
        names.remove("adaptive_p")
    low = high = sampling.temperature
    if sampling.dynamic_temperature:
        low = sampling.dynatemp_low
        high = sampling.dynatemp_high
    return {
        "samplers": names,
        "temperature": (low + high) / 2,
        "dynatemp_range": abs(high - low) / 2,
        "mirostat": 2 if sampling.mirostat_mode else 0,
        **(_candidates_first(sampling, names) if _discards_tail(sampling) else {}),
    }


def _discards_tail(sampling: Sampling) -> bool:
    """Returns whether only likely tokens can be drawn, by samplers that ignore the others."""
    needs_all = sampling.top_n_sigma or sampling.dynamic_temperature or sampling.typical_p < 1
    if sampling.top_k or needs_all or sampling.temperature > MAX_TEMPERATURE_FOR_CANDIDATES:
        return False
    return sampling.min_p >= 0.01 or sampling.top_p <= 0.95


def _candidates_first(sampling: Sampling, names: list[str]) -> dict[str, Any]:
    """Returns the fields that start with top-k, unless a negative penalty may lift any token."""
    penalties = (sampling.presence_penalty, sampling.frequency_penalty)
    if sampling.repetition_penalty < 1 or min(penalties) < 0:
        return {}
    others = [name for name in names if name != "top_k"]
    return {"samplers": ["top_k", *others], "top_k": CANDIDATES}
