"""Settings that cannot work here, whose fault that is said to be, and what is remembered."""

import os

import pytest
from fastapi.testclient import TestClient

from modules import memory
from modules.errors import BrokenModel
from modules.generation.models import hardware, setting_checks
from modules.generation.models.settings import ModelSettings
from modules.library.models.remotes import RemoteServer
from modules.types import LoadOptions
from modules.ui.server import build_routes

from ..support.chatting import ME
from ..support.gguf_making import small_gguf
from ..support.pretend_remote import KEY, PretendServer
from ..support.scripted import model_folder
from ..support.servers import serving

GRANITE = "granite.gguf"


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch, models_dir):
    small_gguf(models_dir / GRANITE, "granite")
    monkeypatch.setattr(memory, "torch_gpu_device", lambda: None)
    monkeypatch.setattr(hardware, "llama_cpp_gpus", lambda: ())
    monkeypatch.setattr(setting_checks, "find_spec", lambda _: None)


@pytest.fixture
def page(app):
    return TestClient(build_routes(app), "http://localhost", client=("127.0.0.1", 1))


def save(page, name, **settings):
    return page.post("/page/models/settings", json={"name": name, "settings": settings})


@pytest.mark.parametrize(
    ("gpu", "name", "settings", "words"),
    [
        (None, "beta", {"device": "cuda"}, "device is set to CUDA"),
        ("cuda", "beta", {"device": "mps"}, "device is set to MPS"),
        ("cuda", "beta", {"load_in_4bit": True}, "needs bitsandbytes"),
        ("mps", "beta", {"load_in_8bit": True}, "MPS loads all 16 bits"),
        (None, "beta", {"load_in_8bit": True, "dtype": "float16"}, "needs the CPU kernels"),
        (None, "beta", {"threads": os.cpu_count() + 1}, "CPU threads cannot work"),
        (None, GRANITE, {"gpu_layers": 20}, "GPU layers cannot work"),
        (None, GRANITE, {"device": "cuda"}, "Device cannot work"),
        (None, GRANITE, {"loader": "inglenook"}, "does not know its architecture"),
    ],
)
def test_a_setting_that_cannot_work_here_is_refused(
    app, page, monkeypatch, gpu, name, settings, words
):
    monkeypatch.setattr(memory, "torch_gpu_device", lambda: gpu)
    for route in ("estimate", "settings"):
        answer = page.post(f"/page/models/{route}", json={"name": name, "settings": settings})
        assert words in answer.json()["error"]["message"]
        assert "--" not in answer.text
    assert app.planner.settings_store.saved(name) == ModelSettings()


def test_the_same_settings_are_saved_where_they_work(page, monkeypatch):
    monkeypatch.setattr(memory, "torch_gpu_device", lambda: "cuda")
    monkeypatch.setattr(hardware, "llama_cpp_gpus", lambda: ("CUDA0",))
    assert save(page, "beta", device="cuda").status_code == 200
    assert save(page, "beta", device="cpu", load_in_8bit=True).status_code == 200
    assert save(page, GRANITE, gpu_layers=20).status_code == 200


def test_a_flag_that_cannot_work_does_not_block_saving(make_app, launcher, models_dir):
    app = make_app(launcher, model_dirs=(models_dir,), load=LoadOptions(gpu_layers=99))
    app.model_service.save_settings(GRANITE, ModelSettings(context_length=64))
    assert app.planner.settings_store.saved(GRANITE).context_length == 64


@pytest.mark.parametrize(
    ("name", "settings", "label"),
    [
        ("beta", {"device": "cuda"}, "Device"),
        ("beta", {"loras": ("gone",)}, "LoRA adapters"),
        (GRANITE, {"loader": "inglenook"}, "Loader"),
    ],
)
def test_a_stored_setting_that_cannot_work_is_named(app, page, name, settings, label):
    app.planner.settings_store.save(name, ModelSettings(**settings))
    remedy = f"Change {label} in the model's settings under Models."
    [row] = [row for row in page.get("/page/models/all").json()["models"] if row["name"] == name]
    assert row["problem"].endswith(remedy)
    with pytest.raises(BrokenModel) as failure:
        app.models.switch(name).result()
    assert str(failure.value).endswith(remedy)
    assert "--" not in str(failure.value)
    save(page, name)
    assert app.models.status().error is None


@pytest.mark.long
@pytest.mark.usefixtures("forked_workers")
@pytest.mark.parametrize(
    ("flag", "remedy"), [(None, "Change Device in the model's"), ("mps", "leave out --device")]
)
def test_a_device_that_only_the_worker_misses_is_blamed_on_its_source(
    make_app, tiny_llama, monkeypatch, flag, remedy
):
    missing = "cuda" if memory.has_apple_gpu() else "mps"
    monkeypatch.setattr(memory, "torch_gpu_device", lambda: missing)
    app = make_app(model_dirs=(tiny_llama.parent,), load=LoadOptions(device=flag and missing))
    app.model_service.save_settings(tiny_llama.name, ModelSettings(device=missing))
    with pytest.raises(BrokenModel, match=remedy) as failure:
        app.models.switch(tiny_llama.name).result()
    assert ("--device" in str(failure.value)) == bool(flag)


def test_what_was_saved_for_a_model_is_deleted_with_it(app, tmp_path):
    model_folder(tmp_path / "data" / "models" / "own")
    templates = app.user_library("guest").templates.collection
    templates.own.mkdir(parents=True)
    (templates.own / "Mine.jinja").write_text("{{ messages }}", "utf-8")
    for name in ("own", "beta"):
        app.model_service.save_settings(name, ModelSettings(context_length=64))
        app.templates.choose("guest", name, "Mine")
        app.model_presets.remember(ME, name, "Creative")
    app.model_service.delete("own")
    assert app.planner.settings_store.saved("own") == ModelSettings()
    assert app.templates.chosen("guest", "own") is None
    assert app.model_presets.starting_preset(ME, "own") is None
    assert app.planner.settings_store.saved("beta").context_length == 64
    assert app.templates.chosen("guest", "beta") == "Mine"
    assert app.model_presets.starting_preset(ME, "beta").name == "Creative"


def test_a_remote_models_settings_are_removed_with_its_server(app):
    with serving(PretendServer().server) as url:
        app.model_service.servers.add(RemoteServer.from_url(url, "box", KEY))
    [name] = app.remotes.models()
    app.model_service.save_settings(name, ModelSettings(context_length=64))
    app.model_service.servers.remove("box")
    assert app.planner.settings_store.saved(name) == ModelSettings()


@pytest.mark.parametrize("how", ["on the page", "by an API", "while it loads"])
def test_choosing_a_model_that_is_loaded_is_remembered(
    app, page, make_app, launcher, models_dir, how
):
    launcher.may_load.clear()
    loading = app.models.switch("beta", is_choice=False)
    if how == "while it loads":
        app.models.switch("beta")
    launcher.may_load.set()
    loading.result()
    if how == "on the page":
        page.post("/page/models/load", json={"name": "beta"})
    if how == "by an API":
        app.models.switch("beta").result()
    assert len(launcher.options) == 2
    app.close()
    later = make_app(launcher, model_dirs=(models_dir,))
    later.load_first_model().result()
    assert later.models.status().name == "beta"


def test_two_tabs_keep_each_others_changes(app, page):
    base = page.get("/page/models/settings", params={"name": "beta"}).json()["saved"]
    for change in ({"context_length": 512}, {"threads": 1}):
        body = {"name": "beta", "base": base, "settings": base | change}
        assert page.post("/page/models/settings", json=body).is_success
    saved = app.planner.settings_store.saved("beta")
    assert saved.context_length == 512
    assert saved.threads == 1
