"""The fused step against transformers in fp32, and what happens where it does not apply."""

import pickle
import threading

import numpy as np
import pytest
import torch
import transformers

from modules.backends.native.launcher import NativeLauncher
from modules.engine.runners.base import StepInput
from modules.engine.runners.cpu import forward_pass, matrix, program
from modules.engine.runners.cpu.kernels import jit
from modules.engine.runners.transformers.packing import PackedWeight
from modules.store.database import Database
from modules.store.failed_configs import FailedConfigStore
from modules.types import LoadOptions

from ..conftest import SMOLLM, hub_model
from ..support import engines, tiny_models
from ..support.families import rope, with_uneven_vectors

pytestmark = pytest.mark.usefixtures("usual_threads")

TOKENS = torch.randint(3, 250, (200,), generator=torch.Generator().manual_seed(2)).tolist()

SCALED = {"factor": 8.0, "original_max_position_embeddings": 128}
WINDOWED = {"use_sliding_window": True, "sliding_window": 70, "max_window_layers": 1}
VARIANTS = {
    "llama": ("llama", {}),
    "llama, tied and with biases": (
        "llama",
        {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True},
    ),
    "llama 3 RoPE": ("llama", rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, **SCALED)),
    "linear RoPE": ("llama", rope("linear", factor=4.0)),
    "dynamic RoPE": ("llama", rope("dynamic", factor=4.0)),
    "one key head": ("llama", {"num_attention_heads": 32, "num_key_value_heads": 1, "head_dim": 8}),
    "mistral, with a window": ("mistral", {}),
    "mistral, without": ("mistral", {"sliding_window": None}),
    "ministral": ("ministral", {"layer_types": ["full_attention", "sliding_attention"]}),
    "qwen2 with YaRN": ("qwen2", rope("yarn", **SCALED)),
    "qwen2, windows on some layers": ("qwen2", WINDOWED),
    "smollm3, with a window": (
        "smollm3",
        {"sliding_window": 70, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "qwen3": ("qwen3", WINDOWED),
    "smollm3, some layers without RoPE": ("smollm3", {"no_rope_layer_interval": 2}),
}


def load_both(folder, model, dtype=torch.bfloat16, **options):
    tiny_models.save(with_uneven_vectors(model).to(dtype), folder)
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return *engines.load(folder, engines.KERNELS, **options), reference


def logits_in_pieces(runner, sizes=(70, 1, 2, 55, 1, 7, 64)):
    cache, pieces = runner.new_cache(), []
    for size in sizes:
        pieces += runner.run([StepInput(cache, TOKENS[len(cache.tokens) :][:size], size)])
    return np.concatenate(pieces)


def assert_fused_and_right(engine, info, reference):
    assert (info.method, info.notes) == ("the fused step", ())
    expected = engines.cold_logits(reference, TOKENS)
    np.testing.assert_allclose(logits_in_pieces(engine.runner), expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_match_transformers(variant, tmp_path):
    architecture, config = VARIANTS[variant]
    assert_fused_and_right(*load_both(tmp_path, tiny_models.build(architecture, **config)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_odd_widths(tmp_path, dtype):
    widths = {"hidden_size": 51, "intermediate_size": 77, "head_dim": 22}
    model = tiny_models.build("qwen3", num_attention_heads=3, num_key_value_heads=1, **widths)
    assert_fused_and_right(*load_both(tmp_path, model, dtype))


def test_logits_are_the_same_to_the_bit_however_the_work_is_divided(tmp_path):
    runner = load_both(tmp_path, tiny_models.build("mistral"))[0].runner
    alone = logits_in_pieces(runner, [200])
    np.testing.assert_array_equal(logits_in_pieces(runner, [1] * 200), alone)
    neighbours = [StepInput(runner.new_cache(), TOKENS[start:], 0) for start in (100, 195)]
    batched = runner.run([neighbours[0], StepInput(runner.new_cache(), TOKENS, 200), neighbours[1]])
    np.testing.assert_array_equal(batched[1], alone)


@pytest.mark.parametrize("length", [64, 100, 128, 150])
def test_caches_that_share_pages_never_write_into_each_other(tmp_path, length):
    runner = load_both(tmp_path, tiny_models.build("llama"))[0].runner
    [expected] = runner.run([StepInput(runner.new_cache(), TOKENS[:151], 151)])
    original = runner.new_cache()
    runner.run([StepInput(original, TOKENS[:150], 0)])

    copy = original.copy(length)
    assert copy.states[0].arrays()[0] is original.states[0].arrays()[0]
    vandal = copy.copy(length)
    for cut in (length, 10):
        vandal.trim(cut)
        runner.run([StepInput(vandal, [7] * 90, 0)])
    np.testing.assert_array_equal(
        runner.run([StepInput(original, TOKENS[150:151], 1)])[0], expected[150:]
    )
    original.trim(20)
    runner.run([StepInput(original, [7] * 140, 0)])
    [resumed] = runner.run([StepInput(copy, [TOKENS[length]], 1)])
    np.testing.assert_array_equal(resumed[0], expected[length])


@pytest.mark.parametrize("architecture", ["opt", "gptj", "gpt2", "mpt", "falcon"])
def test_other_architectures_keep_their_matrices_as_stored_and_once(architecture, tmp_path):
    engine, info, reference = load_both(tmp_path, tiny_models.build(architecture), torch.float16)
    assert (info.method, info.notes) == ("transformers on Inglenook's kernels", ())
    expected = engines.cold_logits(reference, TOKENS)
    np.testing.assert_allclose(logits_in_pieces(engine.runner), expected, atol=2e-4, rtol=0)
    matrices = [weight for weight in engine.runner.model.parameters() if weight.ndim == 2]
    assert len(matrices) == sum(weight.ndim == 2 for weight in reference.parameters())
    for weight in matrices:
        assert isinstance(weight, PackedWeight)
        assert weight.matrix.format == "F16"
        assert weight._widened is None


def test_a_config_that_misstates_its_dtype_costs_no_precision(tmp_path):
    model = tiny_models.build("llama")
    tiny_models.edit_json(tiny_models.save(model, tmp_path) / "config.json", dtype="bfloat16")
    assert_fused_and_right(*engines.load(tmp_path, engines.KERNELS), model)


def test_the_fused_step_steps_aside_from_what_it_does_not_know(tmp_path):
    engine, info, reference = load_both(tmp_path, tiny_models.build("llama", hidden_act="gelu"))
    assert "it does not know the activation gelu" in info.notes[0]
    expected = engines.cold_logits(reference, TOKENS)
    np.testing.assert_allclose(logits_in_pieces(engine.runner), expected, atol=2e-4, rtol=0)


def test_the_fused_step_steps_aside_when_it_disagrees(tmp_path, monkeypatch):
    monkeypatch.setattr(forward_pass.ForwardPass, "_prepare_heads", lambda *_: None)  # no RoPE
    _, info, _ = load_both(tmp_path, tiny_models.build("llama"))
    assert info.method == "transformers on Inglenook's kernels"
    assert "the kernels computed the Attention block wrongly" in info.notes[0]


def test_kernels_that_get_a_product_wrong_are_refused(tmp_path, monkeypatch):
    times = matrix.FloatMatrix.matmul
    monkeypatch.setattr(matrix.FloatMatrix, "matmul", lambda *args: times(*args) * np.float32(1.01))
    with pytest.raises(ArithmeticError, match="disagreed with torch"):
        load_both(tmp_path, tiny_models.build("opt"))


def test_a_mistake_in_packing_is_refused(tmp_path, monkeypatch):
    rows = matrix.FloatMatrix.rows
    monkeypatch.setattr(matrix.FloatMatrix, "rows", lambda *args: rows(*args)[:, ::-1].copy())
    with pytest.raises(ArithmeticError, match="differs from its source"):
        load_both(tmp_path, tiny_models.build("llama"))


def test_a_damaged_cache_of_compiled_code_is_dropped(tmp_path, monkeypatch):
    def read_a_cut_index(*_):
        pickle.loads(b"")

    compiled = tmp_path / "compiled"
    compiled.mkdir()
    monkeypatch.setattr(jit, "_CACHE_DIR", str(compiled))
    monkeypatch.setattr(program, "entry_point", read_a_cut_index)
    with pytest.raises(EOFError):
        load_both(tmp_path, tiny_models.build("llama"))
    assert not compiled.exists()


def test_experts_that_stay_off_the_kernels_are_reported(tmp_path):
    engine, info, reference = load_both(tmp_path, tiny_models.build("mixtral"))
    assert "weights run on torch, widened to fp32" in info.notes[0]
    expected = engines.cold_logits(reference, TOKENS)
    np.testing.assert_allclose(logits_in_pieces(engine.runner), expected, atol=2e-4, rtol=0)


@pytest.mark.usefixtures("forked_workers")
def test_where_the_kernels_cannot_run_torch_takes_over(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_THREADING_LAYER", "no such layer")
    launch = NativeLauncher(
        LoadOptions(device="cpu"), FailedConfigStore(Database(tmp_path / "db")), tmp_path
    )

    def loaded_info():
        backend = launch(tiny_llama, lambda _: None, threading.Event())
        backend.close()
        return backend.info

    info = loaded_info()
    assert info.method == "transformers"
    assert info.notes[0].startswith("CPU · fp32 kernels failed with this model")
    monkeypatch.delenv("NUMBA_THREADING_LAYER")
    assert loaded_info().method == "the fused step"


@pytest.mark.long
@pytest.mark.parametrize(("bits", "limit"), [(8, 0.03), (4, 0.1)])
def test_weights_that_are_quantised_at_load_stay_close_on_a_real_model(bits, limit):
    def log_probabilities(**options):
        engine, info = engines.load(hub_model(SMOLLM), engines.KERNELS, **options)
        text = engine.tokenizer.encode(
            tiny_models.__doc__ + __doc__ + "The sun rises in the east.", True
        )
        [logits] = engine.runner.run([StepInput(engine.runner.new_cache(), text, len(text))])
        return info.method, torch.tensor(logits).log_softmax(-1)

    _, exact = log_probabilities()
    method, rounded = log_probabilities(**{f"load_in_{bits}bit": True})
    assert method == f"the fused step, with {bits}-bit weights"
    assert 0 < (exact.exp() * (exact - rounded)).sum(-1).mean() < limit


def test_8_bit_without_the_kernels_says_that_it_has_no_effect(tiny_llama):
    assert "8-bit quantisation has no" in engines.load(tiny_llama, load_in_8bit=True)[1].notes[0]
