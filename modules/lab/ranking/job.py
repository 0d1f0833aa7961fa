"""Writes the replies that a run lacks, and stores each one as soon as it is finished."""

from collections import deque
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from typing import NamedTuple

from ...callbacks import Progress
from ...chat.compare.comparison import Column, Variant, preset_variant
from ...chat.compare.model_sweep import ModelSweep
from ...chat.compare.service import ComparisonService
from ...chat.compare.text_metrics import difference, repetition, word_count
from ...chat.resolver import ChatResolver
from ...errors import BadInput, Cancelled, InglenookError
from ...generation.models.manager import ModelManager
from ...jobs import POLL_SECONDS, wait_unless_cancelled
from ...library.content.presets import MODEL_DEFAULT, Preset
from ...owners import Owner
from ...params import PARAMS
from ...store.records import ChatSettings
from ..runner import LabJob
from .records import Contestant, RankingStore, Reply, Run, Task, reply_id

# After this many, a model is taken to be broken, since each failure may cost a reload.
MAX_FAILURES = 3
STOPPED = "Stopped. The finished replies are kept, and Run writes the rest."


@dataclass(frozen=True)
class RankingServices:
    """The parts of the app that a run uses."""

    store: RankingStore
    models: ModelManager
    sweep: ModelSweep
    resolver: ChatResolver
    comparisons: ComparisonService


class Wanted(NamedTuple):
    """A reply that is still to be written."""

    contestant: Contestant
    task: Task
    seed: int


class RankingJob(LabJob):
    """Runs each model in turn, and its replies in a batch."""

    activity = "writing replies to rank"
    tab = "rank"

    def __init__(
        self,
        owner: Owner,
        set_id: str,
        run: Run,
        presets: dict[str, Preset],
        services: RankingServices,
        uses_loaded_model: bool,
    ) -> None:
        """`presets` has those of the run by name, except for Model default."""
        super().__init__(owner)
        self.set_id = set_id
        # What the user should know about the replies, other than failures.
        self.notes: list[str] = []
        self._run = run
        self._presets = presets
        self._services = services
        self._uses_loaded_model = uses_loaded_model
        self._wanted: list[Wanted] = []
        self._ended = 0
        self._problems: list[str] = []

    def run(self) -> None:
        run = self._run
        stored = self._services.store.replies.all(self.owner, f"{self.set_id}/")
        # In this order, pairs come early, and a stopped run has covered as many prompts as it can.
        self._wanted = [
            Wanted(contestant, task, seed)
            for seed in range(1, run.options.seeds + 1)
            for task in run.tasks
            for contestant in run.contestants
            if reply_id(self.set_id, task, contestant, seed) not in stored
        ]
        if self._may_hold_replaced_files([reply.contestant for reply in stored.values()]):
            self._reload()
        models = list(dict.fromkeys(wanted.contestant.model for wanted in self._wanted))
        if not models:
            self.notes.append("These replies were all written before. Add seeds to get more.")
        elif self._uses_loaded_model:
            self._use_model(models[0], None)
        else:
            self.report(Progress("Loading a model"))
            self._services.sweep.run(models, self._use_model, self.cancelled, in_order=False)
        if self._problems:
            problems = " ".join(dict.fromkeys(self._problems))
            raise InglenookError(f"Some replies are missing, and Run tries them again. {problems}")

    def _may_hold_replaced_files(self, earlier: list[Contestant]) -> bool:
        """Returns whether the loaded model has replied before, and never with its present files."""
        loaded = self._services.models.status().name
        fingerprints = {each.fingerprint for each in earlier if each.model == loaded}
        return any(
            contestant.model == loaded
            and contestant.fingerprint not in fingerprints
            and any(map(contestant.has_other_files_than, earlier))
            for contestant in self._run.contestants
        )

    def _reload(self) -> None:
        """Loads the loaded model's files again, once its replies have ended."""
        models = self._services.models
        self.report(Progress("Loading the model's new files"))
        while models.is_busy() and not self.cancelled.is_set():
            self.cancelled.wait(POLL_SECONDS)
        self.raise_if_cancelled(STOPPED)
        status = models.status()
        if status.name and status.options:
            models.unload()
            loading = models.switch(status.name, is_choice=False, changes=vars(status.options))
            wait_unless_cancelled(loading, self.cancelled)
            self.raise_if_cancelled(STOPPED)
            loading.result()

    def _use_model(self, model: str, load_error: InglenookError | None) -> None:
        self.raise_if_cancelled(STOPPED)
        queue = deque(wanted for wanted in self._wanted if wanted.contestant.model == model)
        if load_error:
            self._problems.append(str(load_error))
        else:
            self._write_replies(model, queue)
        self._ended += len(queue)
        if self._ended < len(self._wanted):
            self._report("Loading the next model")

    def _write_replies(self, model: str, queue: deque[Wanted]) -> None:
        """Keeps the batch full and nothing waiting, so that a chat's reply gets the next place."""
        options = self._services.models.status().options
        batch_size = options.parallel if options else 1
        self._note_unused_samplers(model)
        running: dict[Column, Wanted] = {}
        failures = 0
        try:
            while running or (queue and failures < MAX_FAILURES):
                self.raise_if_cancelled(STOPPED)
                while queue and failures < MAX_FAILURES and len(running) < batch_size:
                    wanted = queue.popleft()
                    running[self._start(wanted)] = wanted
                self._report(f"Writing replies: {self._ended} of {len(self._wanted)}")
                wait([column.future for column in running], POLL_SECONDS, FIRST_COMPLETED)
                for column in [column for column in running if column.has_ended]:
                    self._collect(running.pop(column), column)
                    # Bad input, such as a prompt that is too long, says nothing about the model.
                    if column.error and not isinstance(column.error, BadInput):
                        failures += 1
        finally:
            for column in running:
                column.cancel()

    def _start(self, wanted: Wanted) -> Column:
        contestant, task, seed = wanted
        variant = self._variant(contestant, task)
        comparisons = self._services.comparisons
        return comparisons.start_column(self.owner, task.prompt, variant, seed, task.length)

    def _variant(self, contestant: Contestant, task: Task) -> Variant:
        name = contestant.preset or MODEL_DEFAULT
        preset = self._presets.get(name) or self._services.resolver.preset(self.owner, name)
        settings = ChatSettings(system_prompt=task.system_prompt, thinking=task.thinking)
        return preset_variant(name, preset, settings, contestant.model)

    def _collect(self, wanted: Wanted, column: Column) -> None:
        self._ended += 1
        if isinstance(column.error, Cancelled):
            raise Cancelled(f"{column.error} {STOPPED}")
        if column.error:
            self._problems.append(f"{wanted.contestant.model}: {column.error}")
        else:
            self._store(wanted, column)

    def _store(self, wanted: Wanted, column: Column) -> None:
        contestant, task, seed = wanted
        replies = self._services.store.replies
        message = column.message
        other_seeds = replies.all(self.owner, reply_id(self.set_id, task, contestant)).values()
        reply = Reply(
            contestant=contestant,
            task_key=task.key,
            seed=seed,
            text=message.text,
            reasoning=message.reasoning,
            is_cut_off=message.details.completion_tokens >= task.length,
            words=word_count(message.text),
            repetition=repetition(message.text),
            differences=tuple(difference(message.text, other.text) for other in other_seeds),
        )
        replies.save(self.owner, reply_id(self.set_id, task, contestant, seed), reply)

    def _note_unused_samplers(self, model: str) -> None:
        info = self._services.models.status().info
        used = {key for contestant in self._run.contestants for key in contestant.values or {}}
        lacking = info.unsupported_params if info else ()
        unused = [PARAMS[key].label for key in lacking if key in used]
        if unused:
            self.notes.append(f"{model} lacks these, so they have no effect: {', '.join(unused)}.")

    def _report(self, stage: str) -> None:
        self.report(Progress(stage, self._ended / len(self._wanted)))
