"""Chatting with a trained adapter, and going back, on the scripted backend."""

import pytest

from modules.engine.training.run_folder import RunFolder
from modules.generation.models.settings import ModelSettings
from modules.lab.training.job import TrainingJob
from modules.lab.training.service import RunRecord

from ..support.chatting import ME
from ..support.scripted import eventually
from ..support.training import save_adapter


@pytest.fixture(autouse=True)
def runs(app):
    save_adapter(app, "mine")
    for name in ("one", "two"):
        folder = RunFolder(save_adapter(app, f"trained/{name}"))
        folder.work.mkdir()
        (folder.work / "recipe.json").touch()
        app.training._records.save(ME, name, RunRecord(model="alpha", total_steps=9))


def loaded_adapters(app):
    eventually(lambda: app.models.status().ready)
    return app.models.status().options.loras


def tick(app, *loras):
    app.planner.settings_store.save("alpha", ModelSettings(loras=loras))
    app.models.switch("alpha").result()


@pytest.mark.parametrize("loras", [("trained/one",), ("mine", "trained/one")])
def test_an_adapter_that_is_loaded_is_not_loaded_again(app, launcher, loras):
    app.models.switch("alpha", changes={"loras": loras, "context_length": 512}).result()
    loads = len(launcher.backends)
    app.training.use_adapter(ME, "one")
    assert loaded_adapters(app) == loras
    assert len(launcher.backends) == loads


def test_an_adapter_that_has_learnt_more_is_loaded_again_once(app, launcher, monkeypatch):
    monkeypatch.setattr(TrainingJob, "run", lambda job: None)
    tick(app, "trained/one")
    loads = len(launcher.backends)
    app.training.resume(ME, "one").future.result()
    for _ in range(2):
        app.training.use_adapter(ME, "one")
        assert loaded_adapters(app) == ("trained/one",)
        assert len(launcher.backends) == loads + 1


def test_going_back_restores_the_adapters_of_the_models_settings(app):
    tick(app, "mine", "trained/two")
    app.training.use_adapter(ME, "one")
    assert loaded_adapters(app) == ("trained/one",)
    app.training.use_plain_model()
    assert loaded_adapters(app) == ("mine", "trained/two")


def test_going_back_keeps_an_adapter_that_is_in_no_settings(app):
    app.models.switch("alpha", changes={"loras": ("mine", "trained/one")}).result()
    app.training.use_plain_model()
    assert loaded_adapters(app) == ("mine",)


def test_deleting_an_adapter_leaves_the_others_loaded(app):
    tick(app, "mine", "trained/one", "trained/two")
    app.training.delete(ME, "one")
    assert loaded_adapters(app) == ("mine", "trained/two")
