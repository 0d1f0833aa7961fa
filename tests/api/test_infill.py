"""Fill-in-the-middle: each family's format, and the three routes on both engines."""

from dataclasses import replace

import httpx
import pytest

from modules.api.server import build_api
from modules.chat.prompt.infill import InfillBuilder
from modules.chat.prompt.request import InfillPromptRequest
from modules.engine.tokenizer import Tokenizer
from modules.engine.weights.gguf_vocabulary import GgufCodec
from modules.errors import BadInput
from modules.generation.models.handle import ModelHandle
from modules.library.models.gguf_files import read_all_fields
from modules.types import DeviceConfig, LoadOptions, ModelInfo

from ..conftest import long
from ..support import tiny_models
from ..support.family_ggufs import write_gguf
from ..support.llama_cpp_source import SOURCE, needs_source
from ..support.servers import serving

GAP = InfillPromptRequest("def f(", "):")
QWEN = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"]
ROUTES = {
    "/v1/completions": {"prompt": "def f(", "suffix": "):", "max_tokens": 3},
    "/api/generate": {"prompt": "def f(", "suffix": "):", "stream": False},
    "/infill": {"input_prefix": "def ", "prompt": "f(", "input_suffix": "):", "n_predict": 3},
}


class TokenizerBackend:
    def __init__(self, tokenizer):
        self.decode = tokenizer.decode
        self.encode = lambda text, add_special_tokens, images=(): tokenizer.encode(
            text, add_special_tokens
        )


def build(tokenizer, request=GAP, context=2048):
    info = ModelInfo(DeviceConfig("cpu", "float32"), context)
    model = ModelHandle("coder", TokenizerBackend(tokenizer), info, lambda: None)
    return InfillBuilder().build(request, model)


def with_tokens(markers):
    tokenizer = tiny_models.byte_tokenizer()
    tokenizer.add_tokens(markers, special_tokens=True)
    return Tokenizer(tokenizer, [])


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        ("<|fim_prefix|> <|fim_suffix|> <|fim_middle|>", "{0}def f({1}):{2}"),
        ("<fim_prefix> <fim_suffix> <fim_middle>", "{0}def f({1}):{2}"),
        ("<｜fim▁begin｜> <｜fim▁hole｜> <｜fim▁end｜>", "{0}def f({1}):{2}"),
        ("[PREFIX] [SUFFIX]", "{1}):{0}def f("),
        ("<[fim-prefix]> <[fim-suffix]> <[fim-middle]>", "{1}):{0}def f({2}"),
    ],
    ids=["Qwen", "StarCoder", "DeepSeek", "Codestral", "Seed-Coder"],
)
def test_the_format_follows_from_the_tokens(markers, expected):
    prompt = build(with_tokens(markers.split()))
    assert prompt.text == "<s>" + expected.format(*markers.split())
    assert len(prompt.tokens) == 1 + len(markers.split()) + len("def f():")


@needs_source
@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("deepseek-coder", "<｜fim▁begin｜>def f(<｜fim▁hole｜>):<｜fim▁end｜>"),
        ("starcoder", "<fim_prefix>def f(<fim_suffix>):<fim_middle>"),
    ],
    ids=["DeepSeek", "StarCoder"],
)
def test_real_vocabularies(name, expected):
    fields = read_all_fields(SOURCE / "models" / f"ggml-vocab-{name}.gguf")
    fields["tokenizer.ggml.pre"] = "gpt-2"  # only llama.cpp knows how DeepSeek splits words
    prompt = build(Tokenizer(GgufCodec(fields), []))
    assert prompt.text.endswith(expected)
    assert len(prompt.tokens) <= 8


@needs_source
@pytest.mark.long
def test_code_llamas_prefix_gains_a_space_and_its_suffix_does_not():
    fields = read_all_fields(SOURCE / "models" / "ggml-vocab-llama-spm.gguf")
    fields["tokenizer.ggml.tokens"] += ["▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"]
    fields["tokenizer.ggml.scores"] += [0.0] * 4
    fields["tokenizer.ggml.token_type"] += [3] * 4
    codec = GgufCodec(fields)
    prompt = build(Tokenizer(codec, []))
    pieces = [codec.spelling(token) for token in prompt.tokens]
    assert pieces == ["<s>", "▁<PRE>", "▁def", "▁f", "(", "▁<SUF>", "):", "▁<MID>"]
    assert "▁<EOT>" in prompt.stops


def test_a_model_with_only_some_of_the_tokens_is_refused():
    with pytest.raises(BadInput, match="no fill-in-the-middle tokens"):
        build(with_tokens(QWEN[:2]))


def test_the_text_furthest_from_the_cursor_makes_room():
    tokenizer = with_tokens(QWEN)
    request = InfillPromptRequest("abcdefgh", "12345678", [("a.py", "x = 1")], reply_tokens=2)
    whole = build(tokenizer, request)
    assert whole.text.startswith("<s><|file_sep|>a.py\nx = 1\n<|file_sep|><|fim_prefix|>abc")
    assert whole.remark is None
    short = build(tokenizer, request, context=14)
    assert short.text == "<s><|fim_prefix|>cdefgh<|fim_suffix|>12<|fim_middle|>"
    assert short.remark


def test_every_route_says_why_a_model_cannot_fill_in(url, launcher):
    with httpx.Client(base_url=url) as client:
        for path, body in ROUTES.items():
            response = client.post(path, json=body)
            assert response.status_code == 400, path
            assert "no fill-in-the-middle tokens" in response.text, path
        launcher.backends[0].info = replace(launcher.info, has_token_ids=False)
        assert "A remote model cannot" in client.post("/infill", json=ROUTES["/infill"]).text


@pytest.mark.parametrize("loader", [long("inglenook"), "llama.cpp"])
def test_every_route_fills_in_on_both_engines(make_app, tmp_path, loader):
    size = tiny_models.VOCABULARY + len(QWEN)
    model = tiny_models.build("llama", vocab_size=size, num_key_value_heads=4)
    path = write_gguf(model, tmp_path / "coder.gguf", control_tokens=QWEN, feed_forward_length=96)
    app = make_app(model=str(path), load=LoadOptions(device="cpu", loader=loader))
    app.load_first_model().result()
    # The model's weights are random, so a grammar says what it writes.
    forced = {"grammar_string": 'root ::= "x"'}
    with serving(build_api(app)) as url, httpx.Client(base_url=url, timeout=60) as client:
        openai, ollama, native = (
            client.post(path, json={**body, **forced, "options": forced}).json()
            for path, body in ROUTES.items()
        )
        separator = {"logit_bias": [[tiny_models.VOCABULARY + 3, 100]]}
        ended = client.post("/infill", json=ROUTES["/infill"] | separator).json()
    assert native["prompt"] == "<|fim_prefix|>def f(<|fim_suffix|>):<|fim_middle|>"
    assert [openai["choices"][0]["text"], ollama["response"], native["content"]] == ["x"] * 3
    lengths = [openai["usage"]["prompt_tokens"], ollama["prompt_eval_count"]]
    assert lengths == [3 + len("def f():")] * 2
    assert (ended["content"], ended["stop_type"]) == ("", "eos")
