"""Runs of Rank on the scripted backend, whose replies here say which temperature wrote them."""

import threading

from modules.lab.ranking.job import RankingJob
from modules.lab.ranking.records import PromptSet, RunOptions
from modules.owners import User

from .chatting import ME
from .scripted import ScriptedBackend, words

ADMIN = User(ME, is_admin=True)


def reply_with_temperature(monkeypatch, launcher):
    """A reply starts with its temperature and seed, and goes on with the launcher's script."""
    generate = ScriptedBackend.generate
    lock = threading.Lock()

    def generate_own_text(backend, task, callback):
        start = f"At **{task.sampling.temperature}** with seed {task.sampling.seed}. "
        with lock:  # or two replies that start together could swap their scripts
            launcher.first.append([*words(start), *launcher.script])
            return generate(backend, task, callback)

    monkeypatch.setattr(ScriptedBackend, "generate", generate_own_text)


def save_set(app, prompts=("One?", "Two?"), name="Mine", owner=ME):
    return app.ranking.sets.save(owner, PromptSet(name=name, prompts=prompts))


def start(app, set_id, presets=("Precise", "Creative"), models=("alpha",), user=ADMIN, **options):
    options = RunOptions(presets=presets, models=models, **{"seeds": 2, "length": 50, **options})
    app.ranking.start(user, set_id, options)
    return app.lab_runner.latest(user.owner, RankingJob)


def run(*arguments, **options):
    job = start(*arguments, **options)
    assert job.wait(30)
    return job
