import contextlib
import functools
import gc
import math
import signal
import sys
from pathlib import Path

import httpx
import pytest
import torch
from huggingface_hub import hf_hub_download, snapshot_download
from hypothesis import settings

from benchmarks import yardstick
from modules import settings as app_settings
from modules.app import App
from modules.backends.embedding_models import API_MODEL, SEARCH_MODELS, EmbeddingModels
from modules.backends.native.launcher import WORKER_MODULE
from modules.generation.models import background, machine_profile
from modules.library.models.speed_estimate import MachineProfile
from modules.settings import Settings
from modules.workers import client

from .support import caches, forking, gguf_making, tiny_models
from .support.pretend_hub import PretendHub
from .support.scripted import ScriptedLauncher, model_folder
from .support.servers import llama_cpp_server, serving

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# On a busy machine, a request that starts a worker can take longer than httpx's five seconds.
httpx._config.DEFAULT_TIMEOUT_CONFIG.read = 120

# In this process, waking a second thread mostly costs more than the work that it is given.
USUAL_THREADS = torch.get_num_threads()
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption(
        "--require-browser", action="store_true", help="fail, not skip, without Chromium or nginx"
    )
    parser.addoption("--all", action="store_true", help="run the tests marked `long` too")


def pytest_configure():
    # A shell's background job ignores Ctrl+C, and so would the commands that the tests start.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_report_header(config):
    return [] if config.getoption("--all") else ["long tests are left out: --all runs them too"]


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """Run a single file in this process, which is quicker than starting others."""
    workers = yield
    files = {argument.partition("::")[0] for argument in config.args}
    return 0 if len(files) == 1 and files.pop().endswith(".py") else workers


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_runtest_logstart():
    # Or each full collection would walk all that earlier tests have imported, for over a second.
    gc.collect()
    gc.freeze()


@functools.cache
def hub_model(hub_id):
    top_level = ["*.json", "*.txt", "*.model", "model.safetensors"]
    # A mirror may name a newer commit than it has files for, so a file says which commit to take.
    commit = Path(hf_hub_download(hub_id, "config.json")).parent.name
    return Path(
        snapshot_download(hub_id, revision=commit, allow_patterns=top_level, ignore_patterns="*/*")
    )


def converted(hub_id, convert):
    """Return the folder that `convert(source, folder)` fills, made anew if any input changes."""
    source = hub_model(hub_id)  # its name is the Hub's commit
    code = [Path(module.__file__).read_bytes() for module in (yardstick, gguf_making)]
    key = caches.key_of(source.name, code, packages=["gguf", "numpy", "safetensors", "torch"])
    return caches.cached_folder(convert.__name__, key, functools.partial(convert, source))


def long(*values, **options):
    """Return a case of a parametrised test that runs only with --all."""
    return pytest.param(*values, marks=pytest.mark.long, **options)


def samples(pattern):
    """Other projects' real files, which are no part of this repository."""
    absent = pytest.param(None, marks=pytest.mark.skip(reason="../shared/samples is absent"))
    return [pytest.param(path, id=path.name) for path in sorted(SAMPLES.glob(pattern))] or [absent]


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "tiny-llama"
    return tiny_models.save(tiny_models.build("llama"), folder, tiny_models.CHATML)


@pytest.fixture(scope="session")
def smollm_gguf():
    [file] = converted(SMOLLM, gguf_making.smollm).iterdir()
    return file


@pytest.fixture(scope="session")
def smolvlm_gguf():
    [file] = converted(SMOLVLM, gguf_making.smolvlm).glob("SmolVLM*")
    return file


@pytest.fixture(scope="session")
def embedding_model():
    """Download it whole, before a server can take another's half-done download for the model."""
    with caches.lock("embedding-model"):
        return EmbeddingModels(Settings()).fetch(API_MODEL)


@pytest.fixture(scope="session")
def search_models():
    """The folders of the embedding models for search, by their names."""
    with caches.lock("embedding-model"):
        return {name: EmbeddingModels(Settings()).fetch(name) for name in SEARCH_MODELS}


@pytest.fixture(scope="session")
def llama_cpp_url(smollm_gguf):
    """A bare llama.cpp server, as someone else would run it."""
    with llama_cpp_server(smollm_gguf) as url:
        yield url


@pytest.fixture
def pretend_hub(tmp_path, monkeypatch):
    pretend = PretendHub(tmp_path / "source")
    model_folder(pretend.root / "maker" / "model")
    with serving(pretend.server) as pretend.url:
        template = pretend.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", pretend.url)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield pretend


@pytest.fixture
def usual_threads():
    """Give torch, and so the kernels, as many threads as a worker has."""
    torch.set_num_threads(USUAL_THREADS)
    yield
    torch.set_num_threads(1)


@pytest.fixture
def forked_workers(monkeypatch):
    """Start torch's workers quickly, for a test that is not about how a process starts."""
    if sys.platform == "linux":
        stand_in = forking.subprocess_that_forks(WORKER_MODULE, "tests.support.simulated_mac")
        monkeypatch.setattr(client, "subprocess", stand_in)


@pytest.fixture
def launcher():
    return ScriptedLauncher()


@pytest.fixture
def make_app(tmp_path, monkeypatch):
    """Apps on one data folder, which see neither the checkout's models nor the Hub's cache."""
    monkeypatch.setattr(app_settings, "BUNDLED", tmp_path / "no-checkout")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    # The real measurement takes seconds, and would give each test another computer.
    monkeypatch.setattr(machine_profile, "measure_machine", lambda *_: MachineProfile(40e9, 200e9))
    # Summaries would be asked for at any moment. A test that wants them lowers `idle_seconds`.
    monkeypatch.setattr(background, "IDLE_SECONDS", math.inf)
    with contextlib.ExitStack() as cleanup:

        def make(launch=None, **options):
            app = App(Settings(user_data=tmp_path / "data", **options), launch)
            return cleanup.enter_context(contextlib.closing(app))

        yield make


@pytest.fixture
def models_dir(tmp_path):
    for name in ("alpha", "beta"):
        model_folder(tmp_path / "models" / name)
    return tmp_path / "models"


@pytest.fixture
def app(make_app, launcher, models_dir):
    """With the scripted model `alpha` loaded, and `beta` installed."""
    app = make_app(launcher, model_dirs=(models_dir,), model="alpha")
    app.load_first_model().result()
    return app
