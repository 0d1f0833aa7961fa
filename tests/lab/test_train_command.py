"""The command `train`."""

import io
import os
import signal
import subprocess
import sys
from pathlib import PureWindowsPath
from types import SimpleNamespace

import psutil
import pytest

from modules.cli import train
from modules.engine.training.run_folder import RunFolder
from modules.errors import AlreadyExists, BadInput, BrokenModel, InglenookError
from modules.store.lock import lock_data_folder

from ..support import tiny_models
from ..support.scripted import eventually
from ..support.servers import ROOT
from ..support.training import fork_training_workers, write_examples


@pytest.fixture
def arguments(tmp_path, tiny_llama, monkeypatch, make_app):
    """They name the files by relative paths."""
    monkeypatch.chdir(tmp_path)
    write_examples(tmp_path / "data.jsonl")
    paths = ["--data", "data.jsonl", "--output", "new/adapter", "--user-data-dir", "data"]
    return ["--model", str(tiny_llama), *paths, "--threads", "1"]


@pytest.mark.parametrize("name", ["new/adapter", "new/adapter/notes.txt", "new"])
def test_nothing_is_overwritten(arguments, tmp_path, name):
    precious = tmp_path / name
    precious.parent.mkdir(parents=True, exist_ok=True)
    precious.write_text("Mine", encoding="utf-8")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InglenookError, match="folder for the adapter"):
        train.run(arguments)
    assert set(tmp_path.rglob("*")) == before
    assert precious.read_text(encoding="utf-8") == "Mine"


def test_a_bad_row_is_named_before_the_model_is_looked_for(arguments, tmp_path):
    with (tmp_path / "data.jsonl").open("a", encoding="utf-8") as file:
        file.write("{")
    with pytest.raises(BadInput, match=r"data\.jsonl, line 13: "):
        train.run([*arguments, "--model", "no such model"])
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--model", "acme/Big-GGUF"], "is a GGUF file"),
        (["--model", "big", "--remote", "http://127.0.0.1:1/v1"], "runs on another server"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused_without_a_request(arguments, flags, problem):
    with pytest.raises(BadInput, match=problem):
        train.run([*arguments, *flags])


@pytest.mark.long
def test_a_model_that_fails_to_load_leaves_nothing_behind(arguments, tmp_path, monkeypatch):
    fork_training_workers(monkeypatch)
    broken = tiny_models.save(tiny_models.build("llama"), tmp_path / "broken", tiny_models.CHATML)
    tiny_models.edit_json(broken / "config.json", num_hidden_layers=3)
    with pytest.raises(BrokenModel, match="broken cannot be trained: its weights lack"):
        train.run([*arguments, "--model", "broken"])
    assert not (tmp_path / "new").exists()


def test_a_pipe_with_an_old_code_page_takes_any_answer(arguments, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    with pytest.raises(BadInput):
        train.run([*arguments, "--epochs", "0"])
    assert sys.stdout.encoding == "utf-8"


def test_the_flags_to_load_an_adapter_are_quoted_for_windows(monkeypatch, capsys):
    monkeypatch.setattr(train, "sys", SimpleNamespace(platform="win32"))
    folder = SimpleNamespace(path=PureWindowsPath("C:/My files/bees"))
    train._print_result(SimpleNamespace(comparisons=[], losses=[], folder=folder), "tiny")
    assert '--lora "C:\\My files\\bees"' in capsys.readouterr().out


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="It sends Ctrl+C to a process group.")
def test_ctrl_c_and_a_kill_leave_no_worker_and_the_same_command_resumes(
    arguments, tmp_path, monkeypatch, capsys
):
    arguments += ["--epochs", "40"]
    (tmp_path / "data").mkdir(exist_ok=True)
    command = [sys.executable, str(ROOT / "server.py"), "train", *arguments]
    with (
        lock_data_folder(tmp_path / "data"),  # as a running server does
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process,
    ):
        next(line for line in process.stderr if line.startswith("Training: ") and "left" in line)
        workers = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        last_words = process.stderr.read()
    assert process.returncode == 130
    assert "The same command goes on from there" in last_words
    assert [worker.is_running() for worker in workers] == [False]
    folder = RunFolder(tmp_path / "new" / "adapter")
    assert folder.has_adapter

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Training: "))
        [worker] = psutil.Process(process.pid).children()
        process.kill()
    eventually(lambda: has_ended(worker))

    fork_training_workers(monkeypatch)
    with pytest.raises(AlreadyExists, match="another model, data or settings"):
        train.run([*arguments, "--rank", "4"])
    assert train.run(arguments) == 0
    output = capsys.readouterr()
    assert "Resuming from step" in output.err
    assert f"--lora {folder.path}" in output.out
    assert not folder.work.exists()
    with pytest.raises(AlreadyExists, match="is not empty"):
        train.run(arguments)
