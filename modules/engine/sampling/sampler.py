"""Samples one request's tokens, with its logits hooks, its sampler chain and its grammar."""

from ...callbacks import Callback, TokenDistribution, TokenProb
from ...types import BackendRequest
from ..runners.base import Floats, Shortlist
from ..tokenizer import Tokenizer
from . import logprobs
from .candidates import SamplerInput
from .chain import SamplerChain
from .grammar_matcher import GrammarMatcher
from .logits_hooks import LogitsHooks
from .shortlists import suits_shortlists

# A token, with its alternatives.
Sampled = tuple[int, tuple[TokenProb, ...]]


class Sampler:
    """Turns logits into tokens for one sequence."""

    def __init__(self, request: BackendRequest, tokenizer: Tokenizer, callback: Callback) -> None:
        self._hooks = LogitsHooks(request.logits_hooks, tokenizer, callback)
        self._request = request
        self._tokenizer = tokenizer
        # Forced tokens are at the end of the prompt, but they count as part of the reply.
        self._prompt_length = len(request.prompt) - len(request.forced_tokens)
        self._chain = SamplerChain(request.sampling, tokenizer, self._prompt_length)
        is_hooked = request.logits_hooks or request.logits_processor
        needs_row = request.grammar or is_hooked or request.top_logprobs is not None
        self._suits_shortlists = not needs_row and suits_shortlists(request.sampling)
        self._matcher = None
        if request.grammar:
            ll_tokenizer = tokenizer.llguidance_tokenizer
            start = [*ll_tokenizer.tokenize_str(request.reply_start), *request.forced_tokens]
            self._matcher = GrammarMatcher(ll_tokenizer, request.grammar.compiled, start)

    def sample(self, logits: Floats | Shortlist, history: list[int]) -> Sampled:
        """Returns the next token, with its alternatives if the request asks for logprobs."""
        if not isinstance(logits, Shortlist):
            return self._sample_row(logits, history)
        token = None
        if self._suits_shortlists:
            token = self._chain.sample_shortlist(logits, self._make_input(history))
        if token is None:
            return self._sample_row(logits.whole_row(), history)
        if self._request.logprobs:
            return token, logprobs.shortlist_alternatives(logits, token, self._tokenizer)
        return token, ()

    def _sample_row(self, logits: Floats, history: list[int]) -> Sampled:
        adjusted_logits = self._apply_hooks(logits, history)
        step = self._make_input(history)
        token = self._chain.sample(adjusted_logits, step)
        if self._matcher:
            self._matcher.accept(token)
        count = self._request.top_logprobs
        if count is not None:
            return token, logprobs.top_probs(logits, token, count, self._tokenizer)
        if self._request.logprobs:
            return token, logprobs.alternatives(logits, token, step, self._tokenizer)
        return token, ()

    def distribution(self, logits: Floats) -> TokenDistribution:
        """Returns the distribution of the token after the prompt, without sampling one."""
        step = self._make_input(self._request.prompt)
        count = self._request.top_logprobs or logprobs.CHART_BARS
        adjusted_logits = self._apply_hooks(logits, self._request.prompt)
        return logprobs.distribution(self._chain, adjusted_logits, step, self._tokenizer, count)

    def _apply_hooks(self, logits: Floats, history: list[int]) -> Floats:
        if self._request.logits_hooks:
            logits = self._hooks(logits, history[self._prompt_length :])
        if self._request.logits_processor:
            logits = self._request.logits_processor(history, logits)
        return logits

    def _make_input(self, history: list[int]) -> SamplerInput:
        request = self._request
        num_generated = len(history) - len(request.prompt)
        may_end = not request.ignore_eos and num_generated >= request.min_tokens
        allowed = self._matcher.allowed() if self._matcher else None
        return self._chain.make_input(history, may_end, allowed)
