"""Real workers: what a switch leaves behind, and what a broken model costs."""

import shutil
import subprocess

import pytest

from benchmarks import memory as memory_benchmark
from modules.errors import BrokenModel
from modules.store.records import ChatSettings
from modules.types import LoadOptions

from ..support import tiny_models
from ..support.chatting import Chatter
from ..support.gguf_making import small_gguf
from ..support.servers import SERVER


@pytest.mark.long
def test_twenty_switches_leave_nothing_behind(tiny_llama, smollm_gguf, tmp_path):
    copies = [shutil.copy(smollm_gguf, tmp_path / f"{n}.gguf") for n in range(2)]
    # Mostly llama.cpp, which starts in a tenth of the time.
    size, files, processes = memory_benchmark.leaks_after_switching(
        [tiny_llama, *copies * 4, smollm_gguf], "llama.cpp"
    )
    assert (size < 2 * 10**7, files <= 3, processes) == (True, True, 0)


@pytest.mark.long
@pytest.mark.usefixtures("forked_workers")
def test_what_only_a_worker_can_find_is_named_and_the_working_model_answers(
    make_app, tiny_llama, tmp_path
):
    models = tmp_path / "models"
    for name, changes in {
        "unknown": {"model_type": "hearth"},
        "rounded": {"quantization_config": {"quant_method": "gptq", "bits": 3}},
    }.items():
        tiny_models.edit_json(shutil.copytree(tiny_llama, models / name) / "config.json", **changes)
    small_gguf(models / "unknown.gguf", "hearth")
    app = make_app(model=str(tiny_llama), model_dirs=(models,), load=LoadOptions(device="cpu"))
    app.load_first_model().result()
    for name, cause in {
        "unknown": "its architecture, hearth, is unknown",
        "unknown.gguf": "unknown model architecture: 'hearth'",
        "rounded": "its gptq weights need a package.*pip install",
    }.items():
        with pytest.raises(BrokenModel, match=cause):
            app.models.switch(name).result()
    chatter = Chatter(app, settings=ChatSettings(sampling={"max_new_tokens": 9, "seed": 1}))
    assert chatter.send("Hi").finished[-1].details.completion_tokens


@pytest.mark.long
def test_the_doctor_tries_each_device(tmp_path):
    report = subprocess.check_output([*SERVER, "doctor", "--user-data-dir", tmp_path], text=True)
    for line in ("torch 2.", "RAM: ", "Trial on CPU in fp32 kernels: passed", "llama.cpp: CPU"):
        assert f"- {line}" in report
    assert not list(tmp_path.iterdir())
