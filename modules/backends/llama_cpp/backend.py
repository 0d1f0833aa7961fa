"""The web process's end of llama.cpp's server."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import httpx

from ...callbacks import Callback, Cancel, Done, TokenDistribution, Usage
from ...engine.sampling.top_tokens import TopTokens
from ...engine.worker.messages import Serving
from ...errors import GenerationFailed, check_token_ids, summarise
from ...jobs import call_in_thread
from ...types import BackendRequest, DeviceConfig, Image, ModelInfo, with_one_bos
from ...workers.client import EXIT_GRACE_SECONDS, WorkerClient, crash_message
from ..base import UNLOADED
from ..chart import ChartCache, first_token_request
from ..http_streaming import AsyncBridge
from ..watchdog import Watchdog
from . import chart
from .admission import Admission, Reservation
from .completion_stream import CompletionStream, ContextFull, server_error
from .prefill_cost import PrefillCost
from .requests import UNSUPPORTED_PARAMS
from .scoring import PromptScorer

log = logging.getLogger(__name__)

# An estimate, because llama.cpp reports an image's tokens only after encoding it.
EXPECTED_IMAGE_TOKENS = 512
OLDER_IMAGE_MARK = "<__media__>"
# The chart keeps this many answers of the tokenizer, for bans, biases and DRY.
MAX_CACHED_LOOKUPS = 4096
# Well below the five seconds after which llama.cpp closes an idle connection.
SCORING_KEEPALIVE_SECONDS = 1


class LlamaCppBackend:
    """Runs replies on llama.cpp's server over HTTP, and queues those that do not fit yet."""

    def __init__(self, worker: WorkerClient, serving: Serving, context: int, parallel: int) -> None:
        self.worker = worker
        self._has_llguidance = serving.has_llguidance
        self._closing = False
        self._prefill_cost = PrefillCost()
        self._admission = Admission(context, parallel, self._prefill_cost)
        self._charts = ChartCache("llama.cpp", self._fetch_top_tokens, self._apply_samplers)
        remember = lru_cache(MAX_CACHED_LOOKUPS)
        self._word_tokens = remember(partial(self._tokenize, add_special_tokens=False))
        self._piece = remember(lambda token: self.decode([token]))
        connection: dict[str, Any] = {
            "base_url": serving.address,
            "headers": {"Authorization": f"Bearer {serving.key}"},
            "timeout": None,
            "verify": False,  # it is plain HTTP, and loading certificates takes time and memory
            "trust_env": False,  # a proxy must not see prompts
            # llama.cpp closes idle connections, which a request could run into.
            "limits": httpx.Limits(max_keepalive_connections=0),
        }
        self._client = httpx.Client(**connection)
        self._async_client = httpx.AsyncClient(**connection)
        # A connection for each scored token would use up the system's ports.
        connection["limits"] = httpx.Limits(keepalive_expiry=SCORING_KEEPALIVE_SECONDS)
        self._connect_for_scoring = partial(httpx.AsyncClient, **connection)
        self._replies = AsyncBridge(self._async_client, self._explain)
        # A cancel only closes the connection, so the server does not confirm it.
        probe = partial(call_in_thread, lambda: self._client.get("/health"))
        self._watchdog = Watchdog(worker, probe, answers_cancels=False)
        self._watcher = threading.Thread(target=self._watch, name="llama-watcher", daemon=True)
        self._watcher.start()

        props = self._request_json("GET", "/props")
        special = {name: props[name] for name in ("bos_token", "eos_token")}
        self._bos_id = self._first_token(special["bos_token"])
        self._end_id = self._first_token(special["eos_token"])
        model = self._request_json("GET", "/v1/models")["data"][0]
        self._vocabulary_size: int = model["meta"]["n_vocab"]
        self.info = ModelInfo(
            DeviceConfig(serving.device, "GGUF"),
            context,
            special_tokens=special,
            method="llama.cpp",
            unsupported_params=UNSUPPORTED_PARAMS,
            supports_logits=False,
            supports_vision=bool(props.get("modalities", {}).get("vision")),
            image_placeholder=props.get("media_marker", OLDER_IMAGE_MARK),
        )

    @property
    def alive(self) -> bool:
        return self._replies.close_reason is None and self.worker.alive

    @property
    def resident_bytes(self) -> int:
        return self.worker.resident_bytes

    def encode(
        self, text: str, add_special_tokens: bool, images: Sequence[Image] = ()
    ) -> list[int]:
        tokens = self._tokenize(text, add_special_tokens)
        if add_special_tokens:
            tokens = with_one_bos(tokens, self._bos_id)
        return [0] * (EXPECTED_IMAGE_TOKENS * len(images)) + tokens

    def decode(self, tokens: list[int]) -> str:
        check_token_ids(tokens, self._vocabulary_size)
        return str(self._request_json("POST", "/detokenize", {"tokens": tokens})["content"])

    def generate(self, request: BackendRequest, callback: Callback) -> Cancel:
        callback = self._watchdog.watch(callback)
        stream = CompletionStream(self._async_client, self._prefill_cost, request, callback)
        scorer = PromptScorer(self._connect_for_scoring, request, callback, self._vocabulary_size)

        async def run_with(reservation: Reservation) -> Done:
            async with self._admission.reserve(reservation, callback):
                if request.scoring:
                    return await scorer.report_scores()
                if request.prompt_logprobs:
                    await scorer.report_logprobs()
                return await stream.run(self.info, self._end_id, self._has_llguidance)

        async def run() -> Done:
            if request.distribution_mode:
                return await self._charts.answer(request, callback)
            try:
                # llama.cpp cannot take up a grammar in the middle of a reply.
                return await run_with(Reservation(request, is_guaranteed=bool(request.grammar)))
            except ContextFull:  # llama.cpp has dropped all running replies, which now take turns
                if request.grammar:
                    raise
                return await run_with(Reservation(request, is_guaranteed=True))

        def on_cancel() -> Done:
            self._watchdog.note_cancel()
            return stream.done("cancelled")

        return self._replies.start(run, on_cancel, callback)

    def close(self) -> None:
        self._closing = True
        self.worker.kill()
        self._watcher.join()

    async def _fetch_top_tokens(self, request: BackendRequest) -> tuple[TopTokens | None, Usage]:
        request = first_token_request(request, chart.WHOLE_CHARACTER_BIAS)
        stream = CompletionStream(self._async_client, self._prefill_cost, request, lambda _: None)
        only_if_quick = request.distribution_mode == "if quick"
        reservation = Reservation(request)
        is_busy = self._admission.is_busy_for(reservation)
        if only_if_quick and (is_busy or not self._prefill_cost.is_quick(request)):
            return None, stream.done("length").usage

        async with self._admission.reserve(reservation, lambda _: None):
            answer = await stream.first_token(
                self.info, {"n_probs": chart.TOP_TOKENS}, only_if_quick
            )
            usage = stream.done("stop").usage
            if answer is None:
                return None, usage
            top = chart.read_top_tokens(answer, self._vocabulary_size)
            run_again = partial(stream.first_token, self.info, only_if_quick=True)
            offset = await chart.measure_logit_offset(top, _text_tokens(request), run_again)
        return replace(top, logit_offset=offset), usage

    def _apply_samplers(self, request: BackendRequest, top: TopTokens) -> TokenDistribution:
        end_ids = frozenset([] if self._end_id is None else [self._end_id])
        pieces = dict(zip(top.ids, top.pieces, strict=True))
        tokens = chart.ServerTokens(end_ids, self._word_tokens, self._piece, pieces)
        return chart.apply_samplers(request, top, _text_tokens(request), tokens)

    def _tokenize(self, text: str, add_special_tokens: bool) -> list[int]:
        body = {"content": text, "add_special": add_special_tokens}
        return list(self._request_json("POST", "/tokenize", body)["tokens"])

    def _first_token(self, text: str) -> int | None:
        tokens = self._tokenize(text, add_special_tokens=False)
        return tokens[0] if tokens else None

    def _request_json(self, method: str, path: str, body: object = None) -> Any:
        try:
            answer = self._client.request(method, path, json=body).json()
        except (httpx.HTTPError, RuntimeError, ValueError) as error:
            raise self._explain(error) from None
        if "error" in answer:
            raise server_error(answer["error"])
        return answer

    def _explain(self, error: Exception) -> GenerationFailed:
        """Returns the error to show for a failed request.

        A broken connection usually means that the process has ended, so it waits for the exit
        reason.
        """
        self._watcher.join(EXIT_GRACE_SECONDS)
        return self._watchdog.error(
            self._replies.close_reason or f"llama.cpp failed: {summarise(error)}. Try again."
        )

    def _watch(self) -> None:
        """Waits for the worker to exit, and then fails the running replies."""
        self.worker.channel.receive()
        exit_reason = self.worker.reap()
        self._replies.end(UNLOADED if self._closing else crash_message(exit_reason))
        if not self._closing:
            log.warning(self._replies.close_reason)
        self._client.close()


def _text_tokens(request: BackendRequest) -> list[int]:
    """Returns a prompt without the placeholders that `encode` puts in front for its images."""
    return request.prompt[EXPECTED_IMAGE_TOKENS * len(request.prompt_input.images) :]
