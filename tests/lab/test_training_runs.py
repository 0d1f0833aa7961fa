"""Training tiny models: in this process for each family, and through the service in workers."""

import threading

import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.numpy import load_file

from modules.engine.training.messages import Probe, Recipe, Stepped, TokenSequence, Train
from modules.engine.training.model_facts import read_facts
from modules.engine.training.run_folder import RunFolder
from modules.engine.training.trainer import Diverged
from modules.engine.training.training import train
from modules.engine.weights.checkpoint import Checkpoint
from modules.errors import AlreadyExists, BadInput, Busy, Cancelled, ModelTooLarge, NotFound
from modules.generation.models.settings import ModelSettings
from modules.lab.training import job as job_module
from modules.lab.training import plan as plan_module
from modules.lab.training.plan import TrainingSettings
from modules.lab.training.service import PreviewRequest
from modules.library.models.fit_estimate import FreeMemory
from modules.owners import Owner
from modules.store import backup
from modules.store.records import ChatSettings
from modules.types import DeviceConfig, LoadOptions

from ..support import tiny_models
from ..support.chatting import ME, Chatter
from ..support.scripted import eventually, model_folder
from ..support.training import fork_training_workers, write_examples

pytestmark = pytest.mark.long

CPU = DeviceConfig("cpu", "float32")
SEQUENCES = [
    TokenSequence(np.arange(5, 5 + length, dtype=np.int32), np.arange(length) >= 4)
    for length in (12, 9, 7)
]
QUICK = TrainingSettings(epochs=25, learning_rate=0.01)
LLAMA = tiny_models.CONFIGS["llama"]
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
FAMILIES = {
    **{name: tiny_models.CONFIGS[name] for name in ("gpt2", "phi3", "mixtral", "lfm2", "mamba")},
    "qwen2_moe": {**LLAMA, **EXPERTS, "shared_expert_intermediate_size": 32},
    "qwen3_5_text": {**LLAMA, "layer_types": ["linear_attention", "full_attention"]},
    "gpt_oss": {**LLAMA, "num_local_experts": 4, "head_dim": 16},
    "gemma3": {
        "text_config": {**tiny_models.CONFIGS["gemma3_text"], "vocab_size": 300},
        "vision_config": {
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_attention_heads": 2,
            "num_hidden_layers": 1,
            "image_size": 16,
            "patch_size": 8,
        },
        "mm_tokens_per_image": 4,
        "image_token_index": 299,
    },
}


def train_here(model_path, path, steps, recomputes=False):
    """Trains in this process. Returns the training losses and the worker's last message."""
    probe = Probe("Count", "", [5, 6, 7, 8], max_tokens=2)
    recipe = Recipe(str(model_path), CPU, False, recomputes, 4, 0.003, steps, [], [], [probe], 0)
    RunFolder(path).create(recipe, SEQUENCES)
    request = Train(model_path, LoadOptions(), path, folder=path, checkpoint_seconds=1000)
    messages = []
    try:
        ended = train(request, messages.append, threading.Event())
    finally:
        torch.set_flush_denormal(False)
    reports = [message for message in messages if isinstance(message, Stepped)]
    return [loss.training for report in reports for loss in report.losses], ended


def transformers_loss(model):
    """Returns the mean loss of the learnt tokens, as transformers computes it without padding."""
    total = 0
    for tokens, is_learnt in SEQUENCES:
        ids = torch.tensor(tokens, dtype=torch.long)[None]
        labels = ids.masked_fill(~torch.tensor(is_learnt), -100)
        with torch.no_grad():
            total += float(model(input_ids=ids, labels=labels).loss) * is_learnt.sum()
    return total / sum(sequence.is_learnt.sum() for sequence in SEQUENCES)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_learns_an_adapter_that_peft_and_the_engine_load(tmp_path, family):
    options = FAMILIES[family] | ({"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0})
    base = tiny_models.save(tiny_models.from_options(family, options), tmp_path / "base")
    checkpoint = Checkpoint(base, False, tmp_path)
    losses, ended = train_here(base, tmp_path / "run", [[[0, 1], [2]]] * 4, recomputes=True)
    assert len(ended.comparisons) == 1

    plain = checkpoint.load_model(CPU, LoadOptions(), lambda _: None)
    assert losses[0] == pytest.approx(transformers_loss(plain), rel=1e-4)
    with_peft = transformers_loss(PeftModel.from_pretrained(plain, tmp_path / "run"))
    assert with_peft < losses[0]
    options = LoadOptions(loras=(str(tmp_path / "run"),))
    merged = checkpoint.load_model(CPU, options, lambda _: None)
    assert transformers_loss(merged) == pytest.approx(with_peft, rel=1e-3)

    weights = load_file(tmp_path / "run" / "adapter_model.safetensors")
    assert all(tensor.any() for tensor in weights.values())
    facts = read_facts(checkpoint, checkpoint.reply_tokenizer(), LoadOptions())
    assert sum(tensor.size for tensor in weights.values()) == 4 * facts.adapted_features


def test_a_loss_that_is_not_a_number_is_explained_and_saves_nothing(tmp_path):
    model = tiny_models.build("llama")
    model.model.norm.weight.data.fill_(float("inf"))
    with pytest.raises(Diverged, match=r"at step 1.*learning rate below 0.003"):
        train_here(tiny_models.save(model, tmp_path / "base"), tmp_path / "run", [[[0]]])
    assert RunFolder(tmp_path / "run").checkpoint is None


def test_a_model_that_is_offloaded_names_the_limit_on_gpu_memory(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "load_model", lambda *_: tiny_models.build("llama").to("meta"))
    with pytest.raises(ModelTooLarge, match="--gpu-memory limit"):
        train_here(tiny_llama, tmp_path / "run", [[[0]]])


@pytest.fixture
def new_app(make_app, tiny_llama, monkeypatch):
    fork_training_workers(monkeypatch)
    options = LoadOptions(threads=1, cpu_kernels=False)
    return lambda launch=None, folders=(): make_app(
        launch, model_dirs=(tiny_llama.parent, *folders), load=options
    )


def preview(app, tmp_path, chosen=QUICK, owner=ME):
    request = PreviewRequest("tiny-llama", write_examples(tmp_path / "colours.jsonl"), chosen)
    job = app.training.preview(owner, request)
    job.future.result()
    return job


def interrupt_at(job, step, action):
    """Acts when the job hears of a step, and so however fast the worker is."""
    eventually(lambda: job.losses and job.losses[-1].step >= step, 120)
    action()
    job.wait()


def test_a_run_that_is_stopped_and_killed_ends_like_an_unbroken_one(new_app, tmp_path, monkeypatch):
    monkeypatch.setattr(job_module, "CHECKPOINT_SECONDS", 0)
    app = new_app()
    previewed = preview(app, tmp_path, TrainingSettings(epochs=40, learning_rate=0.005))
    plan = previewed.plan
    unbroken = app.training.start(ME, previewed.id)
    unbroken.future.result()

    previewed.plan = plan
    job = app.training.start(ME, previewed.id)
    interrupt_at(job, 3, job.cancel)
    assert isinstance(job.error, Cancelled)
    assert app.training.names(ME) == ["colours 2", "colours"]
    assert "trained/colours 2" in app.library.adapters()

    job = app.training.resume(ME, "colours 2")
    interrupt_at(job, job.losses[-1].step + 5, lambda: job.worker.kill())
    assert "It can resume from step" in str(job.error)

    app.close()
    app = new_app()
    job = app.training.resume(ME, "colours 2")
    job.future.result()
    assert job.losses == unbroken.losses
    weights = [each.folder.path / "adapter_model.safetensors" for each in (job, unbroken)]
    assert weights[0].read_bytes() == weights[1].read_bytes()
    assert sorted(path.name for path in job.folder.path.iterdir()) == [
        "adapter_config.json",
        "adapter_model.safetensors",
    ]
    comparisons = app.training.run(ME, "colours 2").record.comparisons
    assert [each.after for each in comparisons] == [each.expected for each in comparisons]
    assert not any(each.before == each.expected for each in comparisons)

    def answer():
        settings = ChatSettings(sampling={"temperature": 0, "max_new_tokens": 8})
        return Chatter(app, settings=settings).send("sea").texts[-1]

    app.training.use_adapter(ME, "colours 2")
    assert answer() == "green"

    backup.back_up(app.settings.user_data, tmp_path / "backup.zip")
    backup.restore(tmp_path / "backup.zip", tmp_path / "restored")
    assert RunFolder(tmp_path / "restored" / "loras" / "trained" / "colours 2").has_adapter

    with pytest.raises(NotFound):
        app.training.delete(Owner("another"), "colours 2")
    app.planner.settings_store.save("tiny-llama", ModelSettings(loras=("trained/colours 2",)))
    app.training.delete(ME, "colours 2")
    assert list(app.library.adapters()) == ["trained/colours"]
    assert app.planner.settings_store.saved("tiny-llama").loras == ()
    assert answer() != "green"


def test_the_chat_model_makes_room_and_comes_back_after_a_start_that_leaves_nothing(
    new_app, launcher, tmp_path, monkeypatch
):
    model_folder(tmp_path / "others" / "alpha")
    app = new_app(launcher, [tmp_path / "others"])
    app.models.switch("alpha").result()
    monkeypatch.setattr(plan_module.TrainingPlanner, "needs_chat_models_memory", lambda *_: True)
    previewed = preview(app, tmp_path)
    assert "alpha is unloaded until training has ended." in previewed.plan.notes
    app.training.discard_preview(ME, unless_for=previewed.request)
    with pytest.raises(BadInput, match="out of date"):
        app.training.start(ME, "another preview")
    taken = app.settings.user_data / "loras" / "trained" / "taken"
    taken.mkdir(parents=True)
    with pytest.raises(AlreadyExists):
        app.training.start(ME, previewed.id, "taken")

    job = app.training.start(ME, previewed.id)
    eventually(lambda: job.worker)
    assert app.models.status().name is None
    job.kill()
    job.wait()
    assert str(job.error) == job_module.NOTHING_KEPT
    assert list(taken.parent.iterdir()) == [taken]
    assert app.training.names(ME) == []
    eventually(lambda: app.models.status().ready)
    assert app.models.status().name == "alpha"


def test_what_cannot_fit_is_refused(new_app, tmp_path, monkeypatch):
    monkeypatch.setattr(FreeMemory, "now", lambda: FreeMemory(10**8))
    with pytest.raises(ModelTooLarge, match="There is room for 100 MB of RAM"):
        preview(new_app(), tmp_path)


def test_a_failed_start_gives_no_claim_to_another_owners_run(new_app, tmp_path, monkeypatch):
    monkeypatch.setattr(job_module.TrainingJob, "run", lambda job: job.cancelled.wait())
    app = new_app()
    another = Owner("another")
    mine = preview(app, tmp_path)
    theirs = preview(app, tmp_path, owner=another)
    failed = app.training.start(ME, mine.id)
    with pytest.raises(Busy):
        app.training.start(another, theirs.id)
    assert app.training.names(ME) == ["colours"]
    failed.kill()
    failed.wait()

    recipe = theirs.plan.recipe
    app.training.start(another, theirs.id).folder.create(recipe, SEQUENCES)
    assert app.training.names(another) == ["colours"]
    assert app.training.names(ME) == []
    with pytest.raises(NotFound):
        app.training.delete(ME, "colours")
