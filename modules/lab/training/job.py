"""Runs one training in a worker, from the start or from its last checkpoint."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

from filelock import FileLock, Timeout

from ...callbacks import Progress
from ...engine.training.messages import (
    Comparison,
    Ended,
    Loss,
    Recipe,
    Saved,
    Stepped,
    Stop,
    Train,
)
from ...engine.training.run_folder import RunFolder, step_of
from ...errors import (
    AlreadyExists,
    BrokenModel,
    Busy,
    Cancelled,
    InglenookError,
    ModelTooLarge,
    StorageFailed,
)
from ...generation.models.manager import ModelStatus
from ...jobs import POLL_SECONDS
from ...owners import Owner
from ...workers.client import ENGINE, WorkerClient, WorkerExited
from ..runner import LabJob
from .plan import TrainingPlan, TrainingPlanner

WORKER_MODULE = f"{ENGINE}.training.worker"
CHECKPOINT_SECONDS: float = 20
# After Stop, the worker has this long to end its step and save. Then the last checkpoint stands.
STOP_SECONDS = 60
NOTHING_KEPT = "Stopped before anything was learnt."


def require_unused(folder: RunFolder) -> None:
    """Raises unless a new run can be made in the folder without overwriting anything."""
    path = folder.path
    try:
        if os.path.lexists(path) and not path.is_dir():
            raise AlreadyExists(f"{path} is a file. Choose a new folder for the adapter.")
        contents = set(path.iterdir()) if path.is_dir() else set()
        if contents - {folder.work} or folder.is_unfinished:
            raise AlreadyExists(f"{path} is not empty. Choose a new folder for the adapter.")
        nearest = next(each for each in (path, *path.parents) if each.exists())
    except OSError as error:
        raise StorageFailed(f"Cannot write to {path}: {error.strerror}.") from None
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise StorageFailed(f"Cannot write to {path}. Choose another folder for the adapter.")


class TrainingJob(LabJob):
    """With a plan, it starts a new run in `folder`. Without one, it resumes the run there."""

    activity = "training an adapter"
    tab = "teach"

    def __init__(
        self,
        owner: Owner,
        planner: TrainingPlanner,
        model: str,
        folder: RunFolder,
        plan: TrainingPlan | None = None,
        on_saved: Callable[["TrainingJob"], None] = lambda job: None,
    ) -> None:
        """`on_saved` is called after each checkpoint, and once the run is complete."""
        super().__init__(owner)
        self.folder = folder
        self.losses: list[Loss] = [] if plan else folder.losses()
        self.comparisons: list[Comparison] = []
        self.is_complete = False
        self.worker: WorkerClient | None = None
        self._planner = planner
        self._model = model
        self._plan = plan
        self._on_saved = on_saved
        self._has_stepped = False
        self._killed = threading.Event()
        self._displaced: ModelStatus | None = None

    def run(self) -> None:
        recipe = self._plan.recipe if self._plan else self.folder.recipe()
        self._make_room(recipe)
        with self._holding_folder():
            try:
                ended = self._train(recipe)
            except WorkerExited as exit_reason:
                checkpoint = self.folder.checkpoint
                kept = f" It can resume from step {step_of(checkpoint):,}." if checkpoint else ""
                raise InglenookError(f"The training process {exit_reason}.{kept}") from None
            finally:
                if self.worker:
                    self.worker.close()
            if not ended.is_complete:
                raise Cancelled("Stopped.")
            self.comparisons = ended.comparisons
            self._on_saved(self)
            self.is_complete = True

    def cancel(self) -> None:
        """Lets the worker end its step and save, if it has trained at all."""
        if self.cancelled.is_set():
            return
        super().cancel()
        if not (self.worker and self._has_stepped):
            self.kill()
            return
        self.worker.channel.send(Stop())
        deadline = threading.Timer(STOP_SECONDS, self.kill)
        deadline.daemon = True
        deadline.start()

    def kill(self) -> None:
        """Ends the worker at once. What it has learnt since the last checkpoint is lost."""
        self.cancelled.set()
        self._killed.set()

    def explain(self, error: BaseException) -> InglenookError:
        checkpoint = self.folder.checkpoint
        if isinstance(error, Cancelled):
            if checkpoint is None:
                return Cancelled(NOTHING_KEPT)
            return Cancelled(f"Stopped, with a checkpoint at step {step_of(checkpoint):,}.")
        if isinstance(error, BrokenModel) and not isinstance(error, ModelTooLarge):
            return BrokenModel(f"{self._model} cannot be trained: {error}")
        return super().explain(error)

    def finish(self) -> None:
        self._plan = None  # an ended job is kept, and its sequences may be large
        models = self._planner.models
        status = models.status()
        displaced = self._displaced
        if displaced and displaced.name and not (status.name or status.loading):
            models.switch(displaced.name, is_choice=False, changes=vars(displaced.options))

    def _make_room(self, recipe: Recipe) -> None:
        """Unloads the chat model if the two do not fit together, once its replies have ended."""
        models = self._planner.models
        while True:
            is_short = self._planner.needs_chat_models_memory(recipe)
            if not (is_short or models.status().loading):
                return
            if is_short and not models.is_busy():
                self._displaced = models.status()
                models.unload()
                return
            self.report(Progress("Waiting for the chat model"))
            if self.cancelled.wait(POLL_SECONDS):
                raise Cancelled("Stopped.")

    @contextlib.contextmanager
    def _holding_folder(self) -> Iterator[None]:
        """Locks the folder and stores a new run. If that saves nothing, it leaves nothing."""
        folder = self.folder
        created = [path for path in (folder.path, *folder.path.parents) if not path.exists()]
        if self._plan:
            require_unused(folder)
        try:
            folder.work.mkdir(parents=True, exist_ok=True)
            lock = FileLock(folder.work / "lock").acquire(blocking=False)
        except Timeout:
            raise Busy(f"Another process is training in {folder.path}.") from None
        except OSError as error:
            raise StorageFailed(f"Cannot write to {folder.path}: {error.strerror}.") from None
        try:
            with lock:
                if self._plan:
                    folder.create(self._plan.recipe, self._plan.dataset.sequences)
                yield
        finally:
            if self.is_complete or (self._plan and not folder.checkpoint):
                folder.remove_work()
                with contextlib.suppress(OSError):  # a folder that holds anything stays
                    for path in created:
                        path.rmdir()

    def _train(self, recipe: Recipe) -> Ended:
        settings = self._planner.settings
        self.report(Progress("Loading the model"))
        self.worker = WorkerClient(WORKER_MODULE, settings.scratch)
        request = Train(
            self._planner.folder(self._model),
            self._planner.options(self._model),
            self.worker.scratch,
            verbose=settings.verbose,
            folder=self.folder.path,
            checkpoint_seconds=CHECKPOINT_SECONDS,
        )
        message = self.worker.request(request, self._report_stage, self._killed)
        while not isinstance(message, Ended):
            if isinstance(message, Stepped):
                self._add_losses(message.losses, len(recipe.steps))
            elif isinstance(message, Saved):
                self._on_saved(self)
            message = self.worker.receive_answer(self._report_stage, self._killed)
        return message

    def _report_stage(self, progress: Progress) -> None:
        """Leaves out the fraction, which is not that of the whole job."""
        self.report(Progress(progress.stage))

    def _add_losses(self, losses: list[Loss], total_steps: int) -> None:
        self.losses = self.losses + losses
        self._has_stepped = any(loss.step for loss in losses)
        step = self.losses[-1].step if self.losses else 0
        self.report(Progress("Training", step / total_steps))
