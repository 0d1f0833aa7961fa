"""The next-token chart and the logits route on remote servers."""

import asyncio
import contextlib
import math

import httpx
import pytest
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from modules.api.server import build_api
from modules.callbacks import TokenDistribution
from modules.chat.cursor import ChatCursor
from modules.chat.requests import notebook_request
from modules.errors import BadInput, RemoteFailed
from modules.owners import LOCAL_OWNER as ME
from modules.store.records import ChatSettings
from modules.ui.server import build_page

from ..support.scripted import eventually
from ..support.servers import serving

PROBS = {"Yes": 0.4, "No": 0.2, "Well": 0.15, "I": 0.1, "Hm": 0.04, "So": 0.01}


class PretendServer:
    """It answers in OpenAI's formats with `probs`, unless `answer` is set."""

    def __init__(self):
        self.server = FastAPI()
        self.reset()

        @self.server.get("/v1/models")
        def models():
            return {"data": [{"id": "big", "owned_by": self.owner, "max_model_len": 4000}]}

        @self.server.post("/v1/completions")
        @self.server.post("/v1/chat/completions")
        async def complete(request: Request):
            body = await request.json()
            self.bodies.append(body)
            while self.hangs and not await request.is_disconnected():
                await asyncio.sleep(0.01)
            self.ended += 1
            return self.answer or self._answer(body)

    def reset(self):
        self.owner = "openai"
        self.limit = 20
        self.probs = PROBS
        self.answer = None
        self.hangs = False
        self.bodies = []
        self.ended = 0

    def _answer(self, body):
        count = body.get("top_logprobs") or body["logprobs"]
        if count > self.limit:
            return JSONResponse({"error": f"logprobs must be at most {self.limit}"}, 400)
        top = {text: math.log(prob) for text, prob in list(self.probs.items())[:count]}
        if "prompt" in body:
            return {"choices": [{"logprobs": {"top_logprobs": [{**top, "Sampled": -30}]}}]}
        entries = [{"token": text, "logprob": value, "bytes": None} for text, value in top.items()]
        return {"choices": [{"logprobs": {"content": [{"top_logprobs": entries}]}}]}


@pytest.fixture(scope="module")
def running():
    pretend = PretendServer()
    with serving(pretend.server) as pretend.url:
        yield pretend


@pytest.fixture
def pretend(running):
    running.reset()
    return running


@pytest.fixture
def connect(make_app, pretend):
    def connect(url=pretend.url):
        app = make_app(remote_urls=(url,))
        app.load_first_model().result()
        return app

    return connect


def chart_of(app, mode="always", text="Is it?", in_notebook=False, **sampling):
    settings = ChatSettings(sampling=sampling)
    if in_notebook:
        request = notebook_request(ME, text, settings)
    else:
        request = app.previews.request_for_draft(ME, ChatCursor(None), settings, text)
    events = list(app.previews.start_chart(request, mode))
    return next((event for event in events if isinstance(event, TokenDistribution)), None)


def test_the_server_is_asked_once_for_one_token_and_only_on_request(connect, pretend):
    app = connect()
    assert chart_of(app, "if quick") is None
    assert pretend.bodies == []

    chart = chart_of(app, temperature=0.5)
    assert {bar.piece: bar.before for bar in chart.bars} == pytest.approx(PROBS)
    assert chart.coverage.seen == 6
    assert chart.coverage.unseen_before == pytest.approx(0.1)
    assert chart.vocabulary_size is None
    # Among the seen tokens alone, two would make up 0.65.
    assert chart_of(app, "if quick", top_p=0.65).survivors == 3
    assert chart_of(app, "if quick", text="So it?") is None

    [body] = pretend.bodies
    assert body["max_completion_tokens"] == 1
    assert "temperature" not in body


def test_a_sampler_that_the_server_lacks_does_not_act(connect):
    chart = chart_of(connect(), top_k=1, repetition_penalty=2, presence_penalty=1)
    assert chart.cuts == ()
    assert chart.coverage.not_shown == ("presence_penalty",)


def test_vllm_applies_min_p_first(connect, pretend):
    pretend.owner = "vllm"
    assert chart_of(connect(), min_p=0.3, top_p=0.7).cuts == (("min_p", 3), ("top_p", 2))


@pytest.mark.parametrize("in_notebook", [False, True])
def test_a_server_with_a_lower_limit_gives_fewer_tokens(connect, pretend, in_notebook):
    pretend.limit = 5
    chart = chart_of(connect(), in_notebook=in_notebook)
    assert [bar.piece for bar in chart.bars] == list(PROBS)[:5]
    assert chart.coverage.unseen_before == pytest.approx(0.11)


def test_a_server_without_usable_probabilities_is_explained(connect, pretend):
    app = connect()
    pretend.probs = {"Yes": 0.9, "No": 0.9}
    with pytest.raises(RemoteFailed, match="add up to more than 1"):
        chart_of(app)
    pretend.answer = {"choices": [{"message": {"content": "Yes"}, "logprobs": None}]}
    with pytest.raises(RemoteFailed, match="gave no log probabilities"):
        chart_of(app)
    pretend.answer = JSONResponse({"error": "You may not request logprobs"}, 403)
    with pytest.raises(RemoteFailed, match=r"refused to give log probabilities.*You may not"):
        chart_of(app)
    pretend.answer = JSONResponse({"error": "no such role"}, 400)
    with pytest.raises(BadInput, match="no such role"):
        chart_of(app)


@pytest.mark.long
def test_the_request_ends_when_the_page_stops_waiting(connect, pretend):
    pretend.hangs = True
    body = {"text": "Is it", "settings": {}, "effort": "always"}
    with serving(build_page(connect())) as url:
        with contextlib.suppress(httpx.ReadTimeout):
            httpx.post(f"{url}/page/chart", json=body, timeout=2)
        assert len(pretend.bodies) == 1
        eventually(lambda: pretend.ended)


@pytest.mark.long
def test_the_logits_route_follows(connect):
    with serving(build_api(connect())) as url:

        def ask(**fields):
            body = {"prompt": "Is it", "top_logits": 2, "preset": "Unfiltered", **fields}
            return httpx.post(f"{url}/v1/internal/logits", json=body).json()

        assert ask(top_p=0.1) == pytest.approx({"Yes": 0.4, "No": 0.2})
        assert ask(top_p=0.1, use_samplers=True) == {"Yes": 1, "No": 0}
        assert "presence_penalty" in ask(presence_penalty=1, use_samplers=True)["error"]["message"]


@pytest.mark.long
@pytest.mark.parametrize("in_notebook", [False, True])
def test_a_real_llama_cpp_gives_a_thousand_tokens(connect, llama_cpp_url, in_notebook):
    app = connect(llama_cpp_url)
    text = "The capital of France is" if in_notebook else "What is the capital of France?"
    chart = chart_of(app, text=text, in_notebook=in_notebook, top_k=3, tfs=0.1)
    assert "Paris" in [bar.piece.strip() for bar in chart.bars[:3]]
    assert chart.cuts == (("top_k", 3),)
    assert chart.coverage.seen == 1000
