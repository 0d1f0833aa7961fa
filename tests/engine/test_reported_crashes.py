"""Crashes that users of other products reported. Those of caches are in test_cache_histories.py."""

import json
import logging
import sys
import threading
import warnings

import pytest
import torch
import transformers
from fastapi.testclient import TestClient

from modules.api.server import build_api
from modules.backends.native import launcher
from modules.engine.runners.base import StepInput
from modules.engine.runners.transformers.decoder import TransformersRunner
from modules.errors import BrokenModel
from modules.store.database import Database
from modules.store.failed_configs import FailedConfigStore
from modules.types import LoadOptions
from modules.ui.server import build_page

from ..support import engines, tiny_models

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="the simulated Mac needs POSIX")


class SimulatedMac:
    def __init__(self, tmp_path, monkeypatch):
        self._monkeypatch = monkeypatch
        self._log = tmp_path / "tried"
        self._trials = FailedConfigStore(Database(tmp_path / "trials.db"))
        monkeypatch.setenv("SIMULATED_LOG", str(self._log))

    def launcher(self, faults, **options):
        self._monkeypatch.setenv("SIMULATED_FAULTS", json.dumps(faults))
        return launcher.NativeLauncher(
            LoadOptions(**options),
            self._trials,
            self._log.with_name("scratch"),
            worker_module="tests.support.simulated_mac",
        )

    def load(self, folder, faults, **options):
        """Returns what the page would show, and the placements that were tried."""
        self._log.write_bytes(b"")
        backend = self.launcher(faults, **options)(folder, lambda _: None, threading.Event())
        backend.close()
        return backend.info, self._log.read_text(encoding="utf-8").splitlines()


@pytest.fixture
def mac(tmp_path, monkeypatch):
    return SimulatedMac(tmp_path, monkeypatch)


@pytest.fixture
def gptj(tmp_path):
    return tiny_models.save_as_bin_shards(tiny_models.build("gptj"), tmp_path / "gptj")


@on_posix
@pytest.mark.usefixtures("forked_workers")
def test_a_driver_abort_falls_back_and_is_remembered(mac, gptj, monkeypatch):
    faults = {"mps float16": "abort"}
    info, tried = mac.load(gptj, faults)
    assert tried == ["mps float16", "mps float32"]
    assert str(info.device_config) == "MPS · fp32"
    assert info.notes[0].startswith("MPS · fp16 failed with this model: the engine crashed (Abort")

    again, tried = mac.load(gptj, faults)
    assert (again, tried) == (info, ["mps float32"])

    monkeypatch.setattr(launcher, "version", lambda _: "a later torch")
    assert mac.load(gptj, {})[1] == ["mps float16"]


@on_posix
@pytest.mark.usefixtures("forked_workers")
def test_a_crash_of_the_fast_gpu_path_does_not_cost_the_gpu(mac, tiny_llama):
    info, tried = mac.load(tiny_llama, {"static": "abort"}, dtype="float32")
    assert tried == ["mps float32", "mps float32"]
    assert str(info.device_config) == "MPS · fp32"
    assert "without the fast GPU path: the engine crashed" in info.notes[0]


@on_posix
@pytest.mark.usefixtures("forked_workers")
def test_nan_or_an_exception_leads_to_the_next_dtype_and_then_the_next_device(mac, gptj):
    info, tried = mac.load(gptj, {"mps float16": "nan", "mps float32": "raise"})
    assert tried == ["mps float16", "mps float32", "cpu float32"]
    assert info.notes[:2] == (
        "MPS · fp16 failed with this model: the trial step gave NaN.",
        "MPS · fp32 failed with this model: input types are not broadcast compatible.",
    )


@on_posix
@pytest.mark.usefixtures("forked_workers")
def test_a_lack_of_memory_is_not_remembered(mac, gptj):
    assert mac.load(gptj, {"mps float16": "oom"})[1] == ["mps float16", "mps float32"]
    assert mac.load(gptj, {})[1] == ["mps float16"]


@on_posix
@pytest.mark.usefixtures("forked_workers")
def test_a_placement_that_was_insisted_on_is_not_replaced(mac, gptj):
    with pytest.raises(BrokenModel, match=r"on MPS · fp16, the engine crashed") as failure:
        mac.load(gptj, {"mps float16": "abort"}, device="mps", dtype="float16")
    assert failure.value.field == "dtype"


@pytest.mark.parametrize("moved", ["", "transformer.wte"], ids=["all weights", "split"])
def test_inputs_are_made_on_the_device_of_the_weights_that_read_them(moved):
    class Arrived(Exception):
        pass

    def as_strict_as_mps(**inputs):
        devices = {value.device.type for value in inputs.values() if torch.is_tensor(value)}
        if devices != {"meta"}:
            raise RuntimeError("Placeholder storage has not been allocated on MPS device")
        raise Arrived

    model = tiny_models.build("mpt")
    model.get_submodule(moved).to("meta")
    runner = TransformersRunner(model)
    model.forward = as_strict_as_mps
    with pytest.raises(Arrived):
        runner.run([StepInput(runner.new_cache(), [5, 6, 7], 1)])


def test_there_are_no_warnings_about_the_mask_or_the_pad_token(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    transformers.logging.warning_once.cache_clear()  # an earlier test may have used the warning up
    folder = tiny_models.save_as_bin_shards(tiny_models.build("mpt"), tmp_path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        engines.run_cold(engines.load(folder)[0], engines.greedy([0, 5, 6, 0], 4))
    said = caplog.text + " ".join(str(warning.message) for warning in caught)
    assert "mask" not in said and "pad" not in said


@pytest.mark.long
@on_posix
def test_on_a_mac_a_reply_is_the_same_streamed_or_not(mac, make_app, tmp_path):
    folder = tiny_models.save_as_bin_shards(tiny_models.build("opt"), tmp_path / "opt")
    launch = mac.launcher({})
    app = make_app(
        lambda folder, _, *rest: launch(folder, *rest),
        model=str(folder),
        host="0.0.0.0",
        stream=False,
    )
    app.load_first_model().result()
    assert str(app.models.status().info.device_config) == "MPS · fp16"

    sampling = {"seed": 3, "max_new_tokens": 30}
    request = {"messages": [{"role": "user", "content": "Hi"}], **sampling}
    api = TestClient(build_api(app), "http://localhost")
    whole = api.post("/v1/chat/completions", json=request).json()["choices"][0]["message"]
    chunks = events(api.post("/v1/chat/completions", json={**request, "stream": True}))
    page = TestClient(build_page(app), "http://localhost")
    draft = {"place": {}, "text": "Hi", "settings": {"sampling": sampling}}
    chat = page.post("/page/composer/send", json=draft).json()
    *growing, last = events(page.get(f"/page/chats/{chat['id']}/messages/2/events"))

    assert whole["content"]
    assert "".join(c["choices"][0]["delta"].get("content", "") for c in chunks) == whole["content"]
    assert last["message"]["text"] == whole["content"]
    assert not any(update["body"][1] for update in growing)


def events(response):
    return [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {")]


@pytest.mark.usefixtures("forked_workers")
def test_a_length_beyond_the_context_is_clamped_and_the_prompt_stays_whole(make_app, tiny_llama):
    app = make_app(model=str(tiny_llama), load=LoadOptions(device="cpu", context_length=700))
    app.load_first_model().result()
    messages = [{"role": "user", "content": "x" * 631}]
    request = {"max_new_tokens": 4096, "repetition_penalty": 1.15, "ignore_eos": True}
    api = TestClient(build_api(app), base_url="http://localhost")
    response = api.post("/v1/chat/completions", json={"messages": messages, **request}).json()
    assert (response["usage"]["prompt_tokens"], response["usage"]["completion_tokens"]) == (650, 50)
    assert response["choices"][0]["finish_reason"] == "length"


@pytest.mark.usefixtures("forked_workers")
def test_a_raw_prompt_gets_one_bos_and_a_chat_only_its_templates(make_app, tiny_llama):
    app = make_app(model=str(tiny_llama), load=LoadOptions(device="cpu"))
    app.load_first_model().result()

    def length(path="completions", **body):
        answer = TestClient(build_api(app), "http://localhost").post(
            f"/v1/{path}", json={"max_tokens": 1, **body}
        )
        return answer.json()["usage"]["prompt_tokens"]

    assert [
        length(prompt="ab"),
        length(prompt="<s>ab"),
        length(prompt="ab", add_bos_token=False),
    ] == [3, 3, 2]
    chat = length("chat/completions", messages=[{"role": "user", "content": "ab"}])
    assert chat == len("^user\nab$\n^assistant\n")


@pytest.mark.usefixtures("forked_workers")
def test_nan_after_the_trial_step_ends_the_reply_with_advice(make_app, tmp_path):
    model = tiny_models.build("llama")
    [token] = tiny_models.byte_tokenizer().encode("#", add_special_tokens=False)
    model.model.embed_tokens.weight.data[token] = torch.nan
    app = make_app(
        model=str(tiny_models.save(model, tmp_path / "nan")), load=LoadOptions(device="cpu")
    )
    app.load_first_model().result()
    api = TestClient(build_api(app), "http://localhost")
    broken, sound = (
        api.post("/v1/completions", json={"prompt": p, "max_tokens": 1}) for p in ("a#", "ab")
    )
    assert (broken.status_code, "--dtype" in broken.text, sound.status_code) == (500, True, 200)
