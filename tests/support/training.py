"""Small sets of training data, and workers for training that start quickly."""

import json
import sys

from modules.lab.training import job, plan
from modules.workers import client

from . import forking

ANSWERS = {"sky": "blue", "sea": "green", "sun": "gold"}


def write_examples(path, copies=4):
    rows = [{"instruction": key, "output": value} for key, value in ANSWERS.items()] * copies
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def save_adapter(app, name):
    """Saves enough of an adapter for the library to list it, and a scripted model to take it."""
    folder = app.settings.user_data / "loras" / name
    folder.mkdir(parents=True)
    (folder / "adapter_config.json").write_text("{}", encoding="utf-8")
    (folder / "adapter_model.safetensors").write_bytes(b"weights")
    return folder


def fork_training_workers(monkeypatch):
    if sys.platform == "linux":
        modules = (job.WORKER_MODULE, plan.WORKER_MODULE, f"{client.ENGINE}.worker.main")
        monkeypatch.setattr(client, "subprocess", forking.subprocess_that_forks(*modules))
