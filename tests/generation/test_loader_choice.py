"""The plan says which loader runs a model and why, and the launcher gets that same choice."""

import json
import platform
import sys
from pathlib import Path

import pytest

from modules.backends.native.launcher import EngineFailed
from modules.errors import BrokenModel, ModelTooLarge
from modules.generation.models import hardware
from modules.generation.models.settings import ModelSettings
from modules.library.models.fit_estimate import FreeMemory
from modules.types import LoadOptions

from ..support.gguf_making import small_gguf
from ..support.scripted import eventually

GB = 10**9
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False}
MXFP4 = {"quant_method": "mxfp4"}


@pytest.fixture
def x86(monkeypatch):
    """A CPU with AVX2, and no GPU."""
    monkeypatch.setattr(hardware, "has_avx2", lambda: True)
    monkeypatch.setattr(hardware, "llama_cpp_gpus", lambda: ())


@pytest.fixture
def make(make_app, launcher, models_dir, smollm_gguf, tmp_path, x86):
    """Makes apps with a GGUF file that both engines know, and one that only llama.cpp does."""
    small_gguf(models_dir / "granite.gguf", "granite")
    small_gguf(tmp_path / "data" / "loras" / "style.gguf")
    folders = (models_dir, smollm_gguf.parent)
    return lambda launch=launcher, **options: make_app(launch, model_dirs=folders, **options)


@pytest.fixture
def smollm(smollm_gguf):
    return smollm_gguf.name


def plan(app, name, ram=10 * GB, vram=None, **options):
    return app.planner.plan(name, options, FreeMemory(ram, vram))


def configure(folder, **config):
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")


@pytest.mark.parametrize(
    ("config", "options", "cpu_kernels", "reason"),
    [
        ({}, {}, True, "a safetensors checkpoint"),
        ({}, {"dtype": "float32"}, True, "a safetensors checkpoint"),
        ({}, {"dtype": "bfloat16"}, False, "do not compute in bfloat16"),
        ({}, {"cpu_kernels": False}, False, "turned off"),
        ({"model_type": "llama", "quantization_config": GPTQ}, {}, True, "checkpoint"),
        ({"model_type": "gpt_oss", "quantization_config": MXFP4}, {}, True, "checkpoint"),
        ({"model_type": "llama", "quantization_config": MXFP4}, {}, False, "its mxfp4 weights"),
        ({"model_type": "gpt2", "quantization_config": GPTQ}, {}, False, "its gptq weights"),
        ({"model_type": "llama", "quantization_config": {"quant_method": "hqq"}}, {}, False, "hqq"),
    ],
)
def test_which_checkpoints_get_the_cpu_kernels(
    app, models_dir, config, options, cpu_kernels, reason
):
    configure(models_dir / "beta", **config)
    planned = plan(app, "beta", **options)
    assert planned.options.loader == "inglenook"
    assert planned.options.cpu_kernels == cpu_kernels
    assert reason in planned.loader.reason


@pytest.mark.parametrize(
    ("options", "loader", "reason"),
    [
        ({}, "inglenook", "faster one on this CPU"),
        ({"batch_size": 64, "threads": 1, "gpu_layers": 0}, "inglenook", "faster"),
        ({"context_length": 8192, "ram": 450 * 10**6, "fit_check": False}, "inglenook", "faster"),
        ({"loader": "llama.cpp"}, "llama.cpp", "you chose it"),
        ({"cache_type": "q8_0"}, "llama.cpp", "a quantised KV cache"),
        ({"mlock": True}, "llama.cpp", "--mlock"),
        ({"mmap": False}, "llama.cpp", "--no-mmap"),
        ({"threads_batch": 2}, "llama.cpp", "--threads-batch"),
        ({"tensor_split": (1, 1)}, "llama.cpp", "--tensor-split"),
        ({"llama_server": Path("mine")}, "llama.cpp", "--llama-server"),
        ({"cpu_kernels": False}, "llama.cpp", "--no-cpu-kernels"),
        ({"loras": ("style.gguf",)}, "llama.cpp", "LoRA"),
        ({"ram": 10**8, "fit_check": False}, "llama.cpp", "memory is short"),
    ],
)
def test_which_engine_a_gguf_file_gets(make, smollm, options, loader, reason):
    planned = plan(make(), smollm, **options)
    assert planned.options.loader == loader
    assert reason in planned.loader.reason
    assert planned.notes == ()


def test_a_gpu_goes_to_llama_cpp_unless_it_is_ruled_out(make, smollm, monkeypatch):
    monkeypatch.setattr(hardware, "llama_cpp_gpus", lambda: ("Vulkan0",))
    app = make()
    assert str(plan(app, smollm).loader) == "llama.cpp, because it can use the GPU (Vulkan0)"
    assert plan(app, smollm, device="cpu").loader.name == "inglenook"
    assert plan(app, smollm, gpu_layers=0).loader.name == "inglenook"
    assert plan(app, smollm, loader="inglenook").loader.name == "inglenook"


def test_a_gpu_that_llama_cpp_cannot_use_counts_for_nothing(make, smollm):
    app = make()
    planned = plan(app, smollm, vram=8 * GB, device="cuda")
    assert planned.options.device == "cpu"
    assert "finds no GPU" in planned.notes[0]
    with pytest.raises(ModelTooLarge):
        plan(app, smollm, ram=10**8, vram=8 * GB)


def test_another_cpu_gets_llama_cpp(make, smollm, monkeypatch):
    monkeypatch.setattr(hardware, "has_avx2", lambda: False)
    assert plan(make(), smollm).loader.name == "llama.cpp"


def test_a_projector_needs_llama_cpp_only_if_it_is_used(make, smollm, tmp_path):
    app = make()
    projector = small_gguf(tmp_path / "mmproj.gguf", "clip")
    assert plan(app, smollm, mmproj=projector).options.mmproj == projector
    assert plan(app, smollm, mmproj=projector, vision=False).loader.name == "inglenook"
    insisted = plan(app, smollm, mmproj=projector, loader="inglenook")
    assert insisted.options.mmproj is None
    assert "image projector" in insisted.notes[0]


def test_the_default_context_is_the_trained_one_only_on_our_engine(make, models_dir, monkeypatch):
    monkeypatch.setattr("modules.generation.models.loader_choice.gguf_obstacle", lambda _: None)
    small_gguf(models_dir / "long.gguf", **{"llama.context_length": 32768})
    app = make()
    assert plan(app, "long.gguf").options.context_length == 32768
    assert plan(app, "long.gguf", loader="llama.cpp").options.context_length == 8192


def test_asking_for_our_engine_where_it_cannot_run_is_an_error(make):
    app = make()
    assert "granite" in plan(app, "granite.gguf").loader.reason
    with pytest.raises(BrokenModel, match=r"architecture, granite\."):
        app.model_service.save_settings("granite.gguf", ModelSettings(loader="inglenook"))
    flagged = make(model="granite.gguf", load=LoadOptions(loader="inglenook"))
    with pytest.raises(BrokenModel, match="architecture, granite"):
        flagged.load_first_model().result()


@pytest.mark.parametrize(
    ("flag", "other", "loader"),
    [("inglenook", "granite.gguf", "llama.cpp"), ("llama.cpp", "alpha", "inglenook")],
)
def test_the_flag_keeps_no_other_model_from_loading(make, launcher, smollm, flag, other, loader):
    app = make(model=smollm, load=LoadOptions(loader=flag))
    app.load_first_model().result()
    app.models.switch(other).result()
    assert [options.loader for options in launcher.options] == [flag, loader]
    assert "does not apply to this model" in app.models.status().info.notes[0]


def failing_on_our_engine(launcher, error):
    def launch(path, options, *rest):
        if path.is_file() and options.loader == "inglenook":
            raise error
        return launcher(path, options, *rest)

    return launch


@pytest.mark.parametrize(
    "error", [EngineFailed("it lacks a tensor", "Retry."), BrokenModel("it lacks a tensor.")]
)
def test_llama_cpp_takes_over_from_a_failed_load(make, launcher, smollm, error):
    app = make(failing_on_our_engine(launcher, error))
    app.models.switch(smollm).result()
    status = app.models.status()
    assert status.loader.name == "llama.cpp"
    assert status.info.notes == (
        "It runs on llama.cpp, because Inglenook's engine failed to load it: it lacks a tensor.",
    )
    app.models.switch(smollm).result()
    assert len(launcher.backends) == 1


def test_nothing_takes_over_if_our_engine_was_asked_for(make, launcher, smollm):
    app = make(failing_on_our_engine(launcher, EngineFailed("it crashed", "Retry.")))
    app.models.switch("alpha").result()
    with pytest.raises(BrokenModel, match="it crashed"):
        app.models.switch(smollm, changes={"loader": "inglenook"}).result()
    assert app.models.status().name == "alpha"


def test_a_displaced_model_comes_back_if_both_engines_fail(make, launcher, smollm, monkeypatch):
    app = make()
    app.models.switch("alpha").result()
    monkeypatch.setattr(FreeMemory, "now", lambda: FreeMemory(600 * 10**6))
    launcher.load_errors[smollm] = BrokenModel("it is damaged.")
    with pytest.raises(BrokenModel, match="it is damaged"):
        app.models.switch(smollm).result()
    eventually(lambda: app.models.status().ready)
    assert [options.loader for options in launcher.options[1:3]] == ["inglenook", "llama.cpp"]
    assert [backend.alive for backend in launcher.backends] == [False, True]


def test_a_draft_model_is_found_by_name_and_counts_in_the_fit(make, smollm, smollm_gguf):
    app = make()
    alone = plan(app, smollm).fit
    drafted = plan(app, smollm, draft_model=smollm)
    assert drafted.options.draft_model == str(smollm_gguf)
    assert drafted.fit.weights == 2 * alone.weights
    assert drafted.fit.cache == 2 * alone.cache
    with pytest.raises(ModelTooLarge, match=r"would fit with .*no draft model"):
        plan(app, smollm, ram=500 * 10**6, draft_model=smollm)


def test_only_a_flag_may_give_a_draft_models_path(make, smollm, smollm_gguf):
    app = make(model=smollm, load=LoadOptions(draft_model=str(smollm_gguf)))
    assert plan(app, smollm).options.draft_model == str(smollm_gguf)
    assert plan(app, "granite.gguf").requested.draft_model is None
    planned = plan(make(), smollm, draft_model=str(smollm_gguf))
    assert planned.options.draft_model is None
    assert "no installed model has that name" in planned.notes[0]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"draft_model": "alpha", "loader": "llama.cpp"}, "llama.cpp gives no probabilities"),
        ({"draft_model": "granite.gguf"}, "architecture, granite"),
        ({"draft_model": "granite.gguf", "speculative_decoding": False}, "--no-drafts"),
    ],
)
def test_a_draft_model_that_is_not_used_gets_a_note(make, smollm, options, reason):
    planned = plan(make(), smollm, **options)
    assert planned.options.draft_model is None
    assert reason in planned.notes[0]


def test_a_deleted_draft_model_costs_only_a_note(make, smollm, models_dir):
    app = make()
    app.model_service.save_settings(smollm, ModelSettings(draft_model="granite.gguf"))
    (models_dir / "granite.gguf").unlink()
    assert "no installed model has that name" in plan(app, smollm).notes[0]


def test_a_draft_model_with_another_vocabulary_costs_only_a_note(make, smollm, models_dir):
    configure(models_dir / "beta", model_type="llama", vocab_size=32000)
    planned = plan(make(), smollm, draft_model="beta")
    assert planned.options.draft_model is None
    assert "32,000 tokens and not 49,152" in planned.notes[0]


def test_a_gguf_file_is_never_quantised_again(make, smollm):
    options = plan(make(), smollm, load_in_4bit=True, load_in_8bit=True).options
    assert not options.load_in_4bit
    assert not options.load_in_8bit


@pytest.mark.parametrize(
    ("options", "is_fused"),
    [({}, False), ({"vision": False}, True), ({"load_in_4bit": True}, True)],
)
def test_a_vision_checkpoint_is_fused_only_without_images(app, models_dir, options, is_fused):
    configure(models_dir / "beta", model_type="gemma3", vision_config={})
    assert plan(app, "beta", **options).loader.is_fused == is_fused


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_avx2_is_found_where_the_system_reports_it():
    flags = Path("/proc/cpuinfo").read_text(encoding="ascii").split()
    assert hardware.has_avx2() == ("avx2" in flags)


@pytest.mark.skipif(platform.system() == "Darwin", reason="Metal is taken for granted")
def test_llama_cpp_is_asked_for_its_gpus_in_another_process(tmp_path):
    (tmp_path / "xllamacpp.py").write_text(
        "from types import SimpleNamespace as Type\n"
        "def get_device_info():\n"
        "    names = {'CPU': 'TYPE_CPU', 'CUDA0': 'TYPE_GPU'}\n"
        "    return [{'name': name, 'type': Type(name=kind)} for name, kind in names.items()]\n",
        encoding="utf-8",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert hardware.llama_cpp_gpus.__wrapped__() == ("CUDA0",)
        (tmp_path / "xllamacpp.py").write_text("import os; os._exit(3)", encoding="utf-8")
        assert hardware.llama_cpp_gpus.__wrapped__() == ()
