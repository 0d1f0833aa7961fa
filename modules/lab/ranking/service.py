"""Starts runs, offers pairs, stores picks, and gives each owner's ranking."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...chat.compare.comparison import Column, Comparison
from ...errors import BadInput, BrokenModel, Busy, InglenookError, NotFound
from ...generation.models.plan import Planner
from ...generation.models.service import ModelService
from ...library.content.presets import MODEL_DEFAULT, OutputFormat, Preset, Presets
from ...owners import Owner, User
from ...params import parse_sampling
from ...store.records import TEMPORARY_PREFIX
from ..runner import LabRunner
from .contestants import load_notes, values_of
from .fingerprints import fingerprint
from .job import RankingJob, RankingServices
from .pairs import Pair, Pairs
from .prompt_sets import PromptSets
from .records import Contestant, Pick, Reply, Run, RunOptions, Task
from .standings import Ranking, rank

MAX_CONTESTANTS = 12
MAX_SEEDS = 10
MAX_LENGTH = 32_768
# A ranking that moved with every pick would tell whose replies had just been shown.
PICKS_AT_A_TIME = 5
# A source of picks is a prompt set's id, or one of these.
COMPARE = "compare"
EVERYWHERE = ""


class RankingService:
    """All that can be done in the Rank tab."""

    def __init__(
        self,
        services: RankingServices,
        planner: Planner,
        model_service: ModelService,
        runner: LabRunner,
    ) -> None:
        self.sets = PromptSets(services.store)
        self._services = services
        self._store = services.store
        self._planner = planner
        self._model_service = model_service
        self._runner = runner

    def runs(self, owner: Owner) -> dict[str, Run]:
        """Returns each prompt set's latest run."""
        return self._store.runs.all(owner)

    def start(self, user: User, set_id: str, options: RunOptions) -> None:
        """Starts writing those of a run's replies that are not stored yet."""
        owner = user.owner
        prompt_set = self.sets.get(owner, set_id)
        _check(options)
        status = self._services.models.status()
        uses_loaded_model = options.models == (status.name,) and not status.loading
        if not uses_loaded_model:
            self._model_service.require_may_choose(user.is_admin)
        models = [self._model_as_contestant(model, uses_loaded_model) for model in options.models]
        names = [name for name in options.presets if name != MODEL_DEFAULT]
        presets = {name: self._services.resolver.preset(owner, name) for name in names}
        contestants = [
            model.model_copy(update={"preset": name, "values": _preset_values(presets.get(name))})
            for model in models
            for name in options.presets
        ]
        _require_distinct(contestants)
        tasks = [
            Task(
                prompt=prompt,
                system_prompt=prompt_set.system_prompt,
                length=options.length,
                thinking=options.thinking,
            )
            for prompt in prompt_set.prompts
        ]
        run = Run(
            options=options,
            contestants=tuple(contestants),
            tasks=tuple(tasks),
            started_at=time.time(),
        )
        # If the Lab is busy, the earlier run stays the latest.
        with self._store.transaction():
            self._store.runs.save(owner, set_id, run)
            job = RankingJob(owner, set_id, run, presets, self._services, uses_loaded_model)
            self._runner.start(job)

    def replies(self, owner: Owner, set_id: str) -> list[Reply]:
        """Returns the stored replies of a set's latest run."""
        run = self.runs(owner).get(set_id)
        if run is None:
            return []
        contestants = {contestant.key for contestant in run.contestants}
        tasks = {task.key for task in run.tasks}
        return [
            reply
            for reply in self._store.replies.all(owner, _prefix(set_id)).values()
            if reply.task_key in tasks
            and reply.seed <= run.options.seeds
            and reply.contestant.key in contestants
        ]

    def picks(self, owner: Owner, source: str) -> dict[str, Pick]:
        return self._store.picks.all(owner, _prefix(source))

    def next_pair(self, owner: Owner, set_id: str, on_show: str = "") -> Pair | None:
        """Returns the pair with the id `on_show` while that is open, and otherwise the best."""
        pairs = Pairs(set_id, self.replies(owner, set_id))
        picks = self.picks(owner, set_id)
        kept = pairs.find(on_show) if on_show and on_show not in picks else None
        return kept or pairs.next(picks)

    def pick(self, owner: Owner, pair_id: str, winners: tuple[int, ...]) -> bool:
        """Stores a pick, and returns False if that pair has one already, or is gone."""
        set_and_task = pair_id.rpartition("/")[0]
        replies = self._store.replies.all(owner, f"{set_and_task}/").values()
        pair = Pairs(pair_id.partition("/")[0], replies).find(pair_id)
        if pair is None:
            return False
        return self._store.picks.add_once(owner, pair.id, pair.pick(winners))

    def undo(self, owner: Owner, set_id: str) -> str:
        """Deletes a set's last pick, and returns the id of its pair."""
        with self._store.transaction():
            picks = list(self.picks(owner, set_id))
            if not picks:
                raise NotFound("There is no pick to undo.")
            self._store.picks.delete(owner, picks[-1])
        return picks[-1]

    def count_comparison(self, comparison_id: str, comparison: Comparison, index: int) -> bool:
        """Stores the pick that ends a blind comparison, without any text. Returns whether it did.

        It counts against the finished columns that say something else.
        """
        cursor = comparison.cursor
        is_temporary = cursor.temporary or (cursor.chat_id or "").startswith(TEMPORARY_PREFIX)
        winner = comparison.column(index)
        if is_temporary or comparison.adopted or winner.message.state != "done":
            return False
        rivals = [
            column
            for column in comparison.columns
            if column.message.state == "done" and column.message.text != winner.message.text
        ]
        try:
            contestants = {each.key: each for each in map(self._contestant_of, [winner, *rivals])}
        except (NotFound, BrokenModel):  # without its files, a model cannot be identified
            return False
        if len(contestants) < 2:
            return False
        pick = Pick(contestants=tuple(contestants.values()), winners=(0,))
        return self._store.picks.add_once(comparison.owner, _prefix(COMPARE) + comparison_id, pick)

    def ranking(self, owner: Owner, source: str, library: Presets, open_set: str = "") -> Ranking:
        """`library` has the owner's presets, by which the contestants are named.

        `open_set` is a set with a pair on show. Its picks count only in whole batches.
        """
        presets = {}
        for name in library.names():
            with contextlib.suppress(InglenookError):  # a broken file is reported where it is used
                presets[name] = library.load(name)
        replies = self._store.replies.all(owner, _prefix(source))
        picks = self.picks(owner, source)
        blind = [key for key in picks if key.startswith(f"{open_set}/") and picks[key].winners]
        waiting = blind[len(blind) // PICKS_AT_A_TIME * PICKS_AT_A_TIME :]
        counted = [pick for key, pick in picks.items() if key not in waiting]
        return replace(rank(counted, list(replies.values()), presets), waiting_count=len(waiting))

    def delete_picks(self, owner: Owner, source: str) -> None:
        self._store.picks.delete_all(owner, _prefix(source))

    def delete_replies(self, owner: Owner, source: str) -> None:
        self._require_idle(owner, source)
        self._store.replies.delete_all(owner, _prefix(source))

    def delete_set(self, owner: Owner, set_id: str) -> None:
        self._require_idle(owner, set_id)
        self.sets.delete(owner, set_id)

    def _require_idle(self, owner: Owner, source: str) -> None:
        job = self._runner.latest(owner, RankingJob)
        if job and job.is_running and source in (job.set_id, EVERYWHERE):
            raise Busy("Replies to these prompts are being written. Stop the run first.")

    def _model_as_contestant(self, model: str, uses_loaded_model: bool) -> Contestant:
        """Returns a contestant that has no preset yet. Raises if there is no such model."""
        source = self._planner.source(model)
        # A sweep loads a model with its saved settings, which the loaded one may not have.
        options = self._planner.settings_store.options(model, {})
        status = self._services.models.status()
        if uses_loaded_model and status.name == model and status.options:
            options = status.options
        files = ""
        if isinstance(source, Path):
            installed = self._planner.library.adapters() if options.loras else {}
            adapters = [installed.get(name, Path(name)) for name in options.loras]
            files = fingerprint([source, *adapters])
        return Contestant(model=model, load_notes=load_notes(options), fingerprint=files)

    def _contestant_of(self, column: Column) -> Contestant:
        variant = column.variant
        settings = variant.settings
        model = str(column.message.details.model)
        output = OutputFormat(settings.output_kind, settings.output_source)
        values = values_of(parse_sampling(settings.sampling), output)
        preset = {
            "preset": settings.preset,
            "values": None if variant.label == MODEL_DEFAULT else values,
        }
        contestant = self._model_as_contestant(model, uses_loaded_model=variant.model is None)
        return contestant.model_copy(update=preset)


def _prefix(source: str) -> str:
    """Returns what the ids of a source's replies and picks start with."""
    return f"{source}/" if source else ""


def _preset_values(preset: Preset | None) -> dict[str, object] | None:
    return values_of(preset.sampling, preset.output) if preset else None


def _check(options: RunOptions) -> None:
    if not options.models:
        raise BadInput("Choose at least one model.")
    count = len(options.presets) * len(options.models)
    if count < 2:
        raise BadInput("Choose two presets, or one preset and two models.")
    if count > MAX_CONTESTANTS:
        raise BadInput(
            f"Each preset runs on each model, which makes {count} contestants. "
            f"A run may have {MAX_CONTESTANTS}."
        )
    if not 1 <= options.seeds <= MAX_SEEDS:
        raise BadInput(f"Seeds must be a whole number from 1 to {MAX_SEEDS}.")
    if not 1 <= options.length <= MAX_LENGTH:
        raise BadInput(f"Max tokens must be a whole number from 1 to {MAX_LENGTH:,}.")


def _require_distinct(contestants: Sequence[Contestant]) -> None:
    first_with: dict[str, Contestant] = {}
    for contestant in contestants:
        first = first_with.setdefault(contestant.key, contestant)
        if first is not contestant:
            raise BadInput(
                f"{first.preset} and {contestant.preset} have the same values. Leave one out."
            )
