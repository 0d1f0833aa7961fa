"""The download of the search models, and what counts as a whole model."""

import json
import threading
from types import SimpleNamespace

import pytest
from fastapi import Response

from modules.backends.embedding_models import SEARCH_MODELS, SETUP_FILES
from modules.errors import Cancelled, DownloadFailed
from modules.library.models import small_models

from ..support import pretend_hub as hub_module
from ..support.pretend_hub import Drop, Refusal
from ..support.scripted import eventually
from .test_search_models import install

FIRST, SECOND = SEARCH_MODELS
WEIGHT_BYTES = 2 * 10**6
COMMIT = "c" * 40


def publish(hub):
    """Put the search models on the pretend Hub."""
    install(hub.root, *SEARCH_MODELS)
    for name in SEARCH_MODELS:
        (hub.root / name / "model.safetensors").write_bytes(bytes(WEIGHT_BYTES))
    return hub


@pytest.fixture
def hub(pretend_hub):
    yield publish(pretend_hub)
    pretend_hub.may_send.set()


def start(app):
    return app.search_models_download.start(app.embedder.models.missing_for_search())


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def in_hub_cache(tmp_path, name, listed=None):
    """Lay a model out as huggingface_hub does, optionally with the repository's listing."""
    repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
    install(repository / "snapshots", COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT, encoding="ascii")
    if listed:
        files = {file: {"size": 2, "blob_id": "b"} for file in listed}
        tree = json.dumps({"format_version": 1, "files": files})
        (repository / "trees").mkdir()
        (repository / "trees" / f"{COMMIT}.json").write_text(tree, encoding="ascii")
    return repository / "snapshots" / COMMIT


def test_one_job_fetches_the_models_with_their_subfolders_and_nothing_else(app, hub):
    (hub.root / FIRST / "onnx").mkdir()
    (hub.root / FIRST / "onnx" / "config.json").touch()
    (hub.root / FIRST / "pytorch_model.bin").touch()
    hub.may_send.clear()
    job = start(app)
    assert start(app) is job
    hub.may_send.set()
    job.future.result(20)
    assert hub.starts == [0, 0]
    assert app.embedder.models.for_search() == SEARCH_MODELS
    assert files_in(app.embedder.models.folder(FIRST)) == {*SETUP_FILES, "model.safetensors"}


def test_a_cancelled_download_is_no_model_and_the_next_server_resumes_it(app, make_app, hub):
    hub.faults = [Drop(100), Refusal(429, {"Retry-After": "200"})]
    job = start(app)
    eventually(lambda: "The Hub is busy" in job.progress.stage)
    app.close()
    with pytest.raises(Cancelled):
        job.future.result(20)

    app = make_app()
    assert app.embedder.models.missing_for_search() == [FIRST, SECOND]
    assert app.library.downloads.all() == {}
    start(app).future.result(20)
    assert hub.starts == [0, 100, 100, 0]
    assert app.embedder.models.missing_for_search() == []


def test_progress_covers_all_models_and_the_time_left_goes_by_new_bytes(app, hub, monkeypatch):
    hub.cuts_at = WEIGHT_BYTES // 2
    with pytest.raises(DownloadFailed):
        start(app).future.result(20)
    hub.cuts_at = None
    times = iter([0])
    monkeypatch.setattr(small_models, "time", SimpleNamespace(monotonic=lambda: next(times, 10)))
    steps = []
    monkeypatch.setattr(small_models.SmallModelsJob, "report", lambda _, step: steps.append(step))
    start(app).future.result(20)
    assert steps[0].stage == "1 MB of 4 MB"
    assert steps[0].seconds_left is None
    # The rest of the first model, which is 1 MB, has taken ten seconds.
    halfway = next(step for step in steps if step.fraction == 0.5)
    assert halfway.seconds_left == pytest.approx(20, abs=0.1)


def test_damaged_weights_are_no_model(app, hub):
    hub.corrupts = "model.safetensors"
    with pytest.raises(DownloadFailed, match="arrived damaged"):
        start(app).future.result(20)
    assert app.embedder.models.folder(FIRST) is None


def test_a_model_without_safetensors_is_refused(app, hub):
    (hub.root / SECOND / "model.safetensors").unlink()
    with pytest.raises(DownloadFailed, match=f"{SECOND} has no weights"):
        start(app).future.result(20)


def test_a_mirror_that_lists_no_sizes_is_asked_for_each(app, hub, monkeypatch):
    @hub.server.head("/{maker}/{model}/resolve/{revision}/{name:path}")
    def describe(maker: str, model: str, name: str):
        size = (hub.root / maker / model / name).stat().st_size
        return Response(headers={"Content-Length": str(size)})

    monkeypatch.setattr(
        hub_module, "sibling", lambda root, path: {"rfilename": path.relative_to(root).as_posix()}
    )
    start(app).future.result(20)
    assert (app.embedder.models.folder(FIRST) / "model.safetensors").stat().st_size == WEIGHT_BYTES


def test_a_copy_from_the_models_page_gets_the_subfolder_that_it_lacks(app, hub):
    app.library.fetch(FIRST, lambda _: None, threading.Event())
    assert app.embedder.models.folder(FIRST) is None
    start(app).future.result(20)
    assert app.embedder.models.folder(FIRST) == app.settings.download_dir / FIRST


@pytest.mark.parametrize("file", [*SETUP_FILES, "model.safetensors"])
@pytest.mark.parametrize(("name", "listed"), [(FIRST, None), ("maker/chosen", SETUP_FILES)])
def test_a_model_in_the_hubs_cache_needs_every_file(make_app, tmp_path, name, listed, file):
    models = make_app().embedder.models
    folder = in_hub_cache(tmp_path, name, listed)
    assert models.folder(name) == folder
    (folder / file).unlink()
    assert models.folder(name) is None


@pytest.mark.parametrize("file", ["tokenizer.json", "1_Pooling/config.json", "model-2.safetensors"])
def test_without_a_listing_a_chosen_models_own_files_say_what_it_needs(make_app, tmp_path, file):
    models = make_app().embedder.models
    folder = in_hub_cache(tmp_path, "maker/chosen")
    shards = {"a": "model-1.safetensors", "b": "model-2.safetensors"}
    (folder / "model.safetensors").rename(folder / shards["a"])
    (folder / shards["b"]).touch()
    index = json.dumps({"weight_map": shards})
    (folder / "model.safetensors.index.json").write_text(index, encoding="ascii")
    (folder / "modules.json").write_text('[{"path": "1_Pooling"}]', encoding="ascii")
    (folder / "sentence_bert_config.json").unlink()
    assert models.folder("maker/chosen") == folder
    (folder / file).unlink()
    assert models.folder("maker/chosen") is None
