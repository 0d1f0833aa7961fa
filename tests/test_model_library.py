import threading

import huggingface_hub.constants
import pytest
from fastapi import FastAPI, Request, Response

from modules.errors import BrokenModel, Cancelled, DownloadFailed, NotFound
from modules.library import hub
from modules.library.model_files import check_model_folder
from modules.library.models import STARTER_BYTES, STARTER_MODEL, ModelLibrary

from .support import tiny_models
from .support.scripted import model_folder
from .support.servers import serving


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    return ModelLibrary([tmp_path / "first", tmp_path / "second"], tmp_path / "second")


def test_models_are_found_in_every_folder_and_none_hides_another(library, tmp_path):
    for name in ("first/same", "second/same", "second/maker/Zed", "first/.half.partial"):
        model_folder(tmp_path / name)
    (tmp_path / "first" / "notes").mkdir()
    assert list(library.installed()) == ["maker/Zed", "same", "same (2)"]


def test_only_the_owner_can_name_a_folder(library, tmp_path):
    outside = model_folder(tmp_path / "outside")
    for name in (str(outside), "../outside", "outside"):
        with pytest.raises(NotFound):
            library.require(name)
    assert library.require(library.admit(str(outside))) == outside


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


SHARD = "pytorch_model-00002-of-00002.bin"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: cut(f / SHARD), f"{SHARD} is cut short"),
        (lambda f: (f / SHARD).unlink(), f"{SHARD} cannot be read"),
        (lambda f: (f / SHARD).write_bytes(b"version https://git-lfs.github.com"), "LFS pointer"),
        (lambda f: (f / "pytorch_model.bin.index.json").unlink(), "has no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b""), "model.safetensors is cut short"),
        (lambda f: cut(f / "config.json"), "config.json is not valid JSON"),
        (lambda f: (f / "config.json").unlink(), "config.json is missing"),
        (lambda f: (f / "tokenizer.json").unlink(), "no tokenizer.json"),
    ],
)
def test_a_damaged_folder_is_explained_without_loading_it(tmp_path, damage, message):
    folder = tiny_models.save_as_bin_shards(tiny_models.build("opt"), tmp_path)
    assert check_model_folder(folder) > 0
    damage(folder)
    with pytest.raises(BrokenModel, match=message):
        check_model_folder(folder)


def test_only_one_format_of_weights_is_downloaded():
    names = ["config.json", "pytorch_model.bin", "training_args.bin", "onnx/model.json"]
    assert hub.needed_files(names) == ["config.json", "pytorch_model.bin"]
    assert hub.needed_files([*names, "model.safetensors"]) == ["config.json", "model.safetensors"]


class PretendHub:
    """Serves one model as maker/model. It can cut the weights short, and ignore ranges."""

    def __init__(self, folder):
        self.commit, self.cuts_at, self.honours_ranges, self.starts = "c" * 40, None, True, []
        self.server = FastAPI()

        @self.server.get("/api/models/maker/model")
        def describe():
            siblings = [{"rfilename": path.name} for path in folder.iterdir()]
            return {"id": "maker/model", "sha": self.commit, "siblings": siblings}

        @self.server.api_route("/maker/model/resolve/{revision}/{name}", methods=["GET", "HEAD"])
        def resolve(request: Request, name: str):
            content, start = (folder / name).read_bytes(), 0
            if request.method == "GET" and name == "model.safetensors":
                if self.honours_ranges:
                    start = int(request.headers.get("range", "bytes=0-")[6:-1])
                self.starts.append(start)
                content = content[start : self.cuts_at]
            headers = {"X-Repo-Commit": self.commit, "ETag": '"tag"'}
            return Response(content, 206 if start else 200, headers)


@pytest.fixture
def pretend_hub(tmp_path, monkeypatch):
    pretend = PretendHub(model_folder(tmp_path / "source"))
    with serving(pretend.server) as url:
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", url)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield pretend


@pytest.mark.parametrize(
    ("change", "resumes_at"), [({}, 100), ({"honours_ranges": False}, 0), ({"commit": "d" * 40}, 0)]
)
def test_a_cut_download_is_not_listed_and_resumes(
    library, pretend_hub, tmp_path, change, resumes_at
):
    progress, cancelled = [], threading.Event()
    pretend_hub.cuts_at = 100
    with pytest.raises(DownloadFailed, match=r"model\.safetensors arrived with 100 of"):
        library.fetch("maker/model", progress.append, cancelled)
    assert library.installed() == {}

    vars(pretend_hub).update(cuts_at=None, **change)
    folder = library.fetch("maker/model", progress.append, cancelled)
    assert (library.installed(), list(folder.parent.iterdir())) == (
        {"maker/model": folder},
        [folder],
    )
    assert (pretend_hub.starts, progress[-1].fraction) == ([0, resumes_at], 1)
    for source in (tmp_path / "source").iterdir():
        assert (folder / source.name).read_bytes() == source.read_bytes()


def test_a_download_can_be_cancelled_and_a_missing_model_is_explained(library, pretend_hub):
    cancelled = threading.Event()
    with pytest.raises(DownloadFailed, match="no such model, or it is private or gated"):
        library.fetch("maker/other", lambda _: None, cancelled)
    with pytest.raises(Cancelled):
        library.fetch("maker/model", lambda step: step.fraction and cancelled.set(), cancelled)
    assert (library.installed(), pretend_hub.starts) == ({}, [])


def test_the_starter_is_as_large_as_the_page_says():
    files = huggingface_hub.snapshot_download(STARTER_MODEL, dry_run=True)
    sizes = {file.filename: file.file_size for file in files}
    assert sum(sizes[name] for name in hub.needed_files(sizes)) == pytest.approx(
        STARTER_BYTES, 0.01
    )
