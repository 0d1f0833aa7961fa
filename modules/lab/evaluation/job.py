"""One evaluation as a background job, which loads its models in turn."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ...callbacks import Progress
from ...chat.compare.model_sweep import ModelSweep
from ...chat.prompt.builder import PromptBuilder
from ...errors import Cancelled, InglenookError
from ...generation.models.handle import ModelHandle
from ...generation.models.manager import ModelManager
from ...owners import Owner
from ..runner import LabJob
from .corpus import Corpus
from .evaluator import Evaluator
from .records import Disagreements, Evaluation, ModelResult
from .speed import measure_speed

SHARED_SPEED = "It was writing another reply when its speed was measured."


class EvaluationJob(LabJob):
    """Gives each model a result. One that cannot be scored gets the reason, and the rest go on."""

    activity = "evaluating models"
    tab = "evaluate"

    def __init__(
        self,
        owner: Owner,
        names: Sequence[str],
        corpus: Corpus,
        models: ModelManager,
        sweep: ModelSweep,
        builder: PromptBuilder,
        scratch: Path,
    ) -> None:
        """The first of `names` is the reference."""
        super().__init__(owner)
        self.evaluation = Evaluation(
            created_at=time.time(),
            sources=corpus.names,
            is_cut=corpus.is_cut,
            block_bytes=corpus.block_bytes,
            models=tuple(names),
        )
        # The id of its record, if it is kept, and what is called with each new result to keep it.
        self.record_id: str | None = None
        self.save: Callable[[Evaluation, Disagreements], None] = lambda *_: None
        self._corpus = corpus
        self._models = models
        self._sweep = sweep
        self._builder = builder
        self._scratch = scratch if len(names) > 1 else None

    def run(self) -> None:
        names = self.evaluation.models
        scope = f"{self.owner} evaluation"
        self._evaluator = Evaluator(
            self._corpus, self._builder, scope, self.cancelled, self._scratch
        )
        with contextlib.closing(self._evaluator):
            status = self._models.status()
            if names == (status.name,) and not status.loading:
                self._use(names[0], None)
            else:
                self.report(Progress(f"Loading {names[0]}"))
                self._sweep.run(names, self._use, self.cancelled, in_order=True)
        if len(self.evaluation.results) < len(names):
            kept = " The results so far are kept." if self.evaluation.results else ""
            raise Cancelled(f"Stopped.{kept}")

    def _use(self, name: str, load_error: InglenookError | None) -> None:
        try:
            if load_error:
                raise load_error
            result = self._result_of(name)
        except InglenookError as error:
            if self.cancelled.is_set():
                return
            result = ModelResult(model=name, problem=str(error))
        results = (*self.evaluation.results, result)
        evaluation = self.evaluation.model_copy(update={"results": results})
        self.save(evaluation, Disagreements(places=tuple(self._evaluator.disagreements)))
        self.evaluation = evaluation
        if len(results) < len(evaluation.models):
            self._report_share(f"Loading {evaluation.models[len(results)]}", 0)

    def _result_of(self, name: str) -> ModelResult:
        with self._models.lease(self.cancelled) as model:
            if model.name != name:
                raise Cancelled("Another model was chosen in the meantime.")
            stage = f"Scoring {name}"
            self._report_share(stage, 0)
            result = self._evaluator.evaluate(model, lambda done: self._report_share(stage, done))
            self._report_share(f"Timing {name}", 1)
            return self._with_costs(result, model)

    def _with_costs(self, result: ModelResult, model: ModelHandle) -> ModelResult:
        """Adds the speed and the memory. The scores stay, whatever happens to that."""
        notes = [*result.notes, *model.info.notes]
        options = self._models.status().options
        if options and options.loras:
            notes.append(f"It was loaded with {', '.join(options.loras)}.")
        prefill = decode = None
        was_shared = self._models.status().replies > 1
        try:
            prefill, decode = measure_speed(model, self.cancelled)
        except InglenookError as error:
            notes.append(f"Its speed was not measured. {error}")
        if decode and (was_shared or self._models.status().replies > 1):
            notes.append(SHARED_SPEED)
        residents = self._models.slot.residents()
        fit = next((each.plan.fit for each in residents if each.backend is model.backend), None)
        costs = {
            "notes": tuple(notes),
            "prefill_speed": prefill,
            "decode_speed": decode,
            "memory_bytes": fit.weights + fit.runtime if fit else None,
            "runs_on": f"{model.info.device_config}, through {model.info.method}",
        }
        return result.model_copy(update=costs)

    def _report_share(self, stage: str, fraction: float) -> None:
        """Reports how far the present model is, as a fraction of the whole job."""
        done = len(self.evaluation.results) + fraction
        self.report(Progress(stage, done / len(self.evaluation.models)))
