"""Settles all that can be known before training: the sequences, the steps, the memory, the time."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...callbacks import OnProgress, Progress
from ...chat.prompt.template_choice import TemplateChoices
from ...engine.training.messages import ModelFacts, Recipe
from ...engine.worker.messages import Load
from ...errors import BadInput, BrokenModel
from ...generation.models.manager import ModelManager
from ...generation.models.plan import Planner
from ...generation.models.speeds import Speeds
from ...library.models.fit_estimate import FreeMemory
from ...owners import Owner
from ...settings import Settings
from ...types import DEVICES, LoadOptions
from ...workers.client import PACKAGE, WorkerClient, WorkerExited, WorkerLimits
from . import estimates
from .dataset import Dataset, DatasetRequest
from .examples import TrainingData
from .memory_plan import MemoryPlanner, room_on, weight_limit_on
from .schedule import Schedule, build_schedule, default_epochs, default_learning_rate
from .trainable import trainable_folder

WORKER_MODULE = f"{PACKAGE}.lab.training.encoding_worker"
DEFAULT_RANK = 16
CHAT_LENGTH = 2048
# Plain text needs little context, and shorter windows give more steps.
TEXT_LENGTH = 512
BATCH_TOKENS = 1024
RANGES = {"epochs": (1, 200), "rank": (1, 256), "max_length": (32, 2**17)}
MAX_LEARNING_RATE = 0.1
# The worker runs the chat template, which is a program. Its limits grow with the data.
BASE_CPU_SECONDS = 120
CPU_SECONDS_FOR_A_REPLY = 0.5
BASE_MEMORY_BYTES = 4 * 10**9
CPU_SECONDS_FOR_A_CHARACTER = 1e-5
MEMORY_BYTES_FOR_A_CHARACTER = 100


@dataclass(frozen=True)
class TrainingSettings:
    """What the user may choose. None leaves the choice to the plan."""

    epochs: int | None = None
    learning_rate: float | None = None
    rank: int | None = None
    max_length: int | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and low <= value <= high):
                label = name.replace("max_", "maximum ")
                raise BadInput(f"The {label} must be a whole number from {low} to {high:,}.")
        if self.learning_rate is not None and not 0 < self.learning_rate <= MAX_LEARNING_RATE:
            raise BadInput(f"The learning rate must be above 0, and at most {MAX_LEARNING_RATE}.")
        if self.device not in (None, *DEVICES):
            raise BadInput(f"The device must be one of {', '.join(DEVICES)}.")


@dataclass(frozen=True)
class TrainingPlan:
    """A run that is ready to start, and what to tell the user about it."""

    model: str
    data_name: str
    examples: int
    replies: int
    dataset: Dataset
    recipe: Recipe
    epochs: int
    # None if the device's speed is not known.
    seconds: float | None
    room_bytes: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TrainingPlanner:
    """Plans runs. It reads a model's config and tokenizer in a worker, and loads no weights."""

    settings: Settings
    planner: Planner
    models: ModelManager
    templates: TemplateChoices
    speeds: Speeds

    def folder(self, model: str) -> Path:
        return trainable_folder(model, self.planner.source(model))

    def options(self, model: str) -> LoadOptions:
        """Returns the model's saved settings and flags, which choose the device and precision."""
        return self.planner.settings_store.options(model, {})

    def plan(
        self,
        owner: Owner,
        model: str,
        data: TrainingData,
        chosen: TrainingSettings,
        on_progress: OnProgress,
        cancelled: threading.Event,
    ) -> TrainingPlan:
        """Raises ModelTooLarge, with what would help, if training cannot fit in memory."""
        folder = self.folder(model)
        options = self.options(model)
        options = replace(options, device=chosen.device or options.device)
        on_progress(Progress("Reading the model"))
        worker = WorkerClient(WORKER_MODULE, self.settings.scratch, _limits(data))
        load = Load(folder, options, worker.scratch, verbose=self.settings.verbose)

        def encode(max_length: int) -> tuple[Dataset, Schedule]:
            examples = [
                (example, self.templates.chat_format(owner, model, facts.info, example.options))
                for example in data.examples
            ]
            dataset = worker.request(DatasetRequest(examples, max_length), on_progress, cancelled)
            epochs = chosen.epochs or default_epochs(dataset)
            return dataset, build_schedule(dataset, epochs, min(BATCH_TOKENS, max_length))

        with contextlib.closing(worker), _naming_the_model(model):
            facts: ModelFacts = worker.request(load, cancelled=cancelled)
            dataset, schedule = encode(_max_length(facts, data, chosen))
            device = facts.info.device_config.device
            room = room_on(device, self.models.slot.free_memory())
            rank = chosen.rank or DEFAULT_RANK
            memory = MemoryPlanner(facts, options, rank, room, weight_limit_on(device, options))
            notes = [*data.notes]
            batch = estimates.largest_batch(dataset, schedule)
            length = memory.shorter_length(batch)
            if length and not (memory.strategy(batch) or chosen.max_length):
                dataset, schedule = encode(length)
                batch = estimates.largest_batch(dataset, schedule)
                notes.append(f"The maximum length is {length:,} tokens, to fit in memory.")

        strategy = memory.strategy(batch)
        if strategy is None and options.fit_check:
            raise memory.refusal(model, batch)
        strategy = strategy or memory.leanest
        recipe = Recipe(
            str(folder),
            facts.info.device_config,
            strategy.is_4_bit,
            strategy.recomputes,
            memory.rank,
            chosen.learning_rate or default_learning_rate(facts.width),
            schedule.steps,
            schedule.validation,
            schedule.validation_steps,
            dataset.probes,
            memory.needed(strategy, batch),
        )
        on_progress(Progress("Estimating the time"))
        profile = self.speeds.measured_profile(cancelled)
        return TrainingPlan(
            model,
            data.name,
            len(data.examples),
            sum(len(example.learnt) for example in data.examples),
            dataset,
            recipe,
            schedule.epochs,
            estimates.seconds(facts, strategy, dataset, schedule, profile),
            room,
            (*notes, *dataset.notes, *self._load_notes(recipe, facts, options)),
        )

    def needs_chat_models_memory(self, recipe: Recipe) -> bool:
        status = self.models.status()
        if not (status.alive and status.info and status.info.uses_local_memory):
            return False
        return recipe.needed_bytes > room_on(recipe.device_config.device, FreeMemory.now())

    def _load_notes(self, recipe: Recipe, facts: ModelFacts, options: LoadOptions) -> list[str]:
        notes = []
        if options.loras:
            notes.append("Training starts from the plain model, without its other adapters.")
        is_quantised = recipe.is_4_bit or facts.is_stored_in_4_bits
        if (options.load_in_4bit or options.load_in_8bit) and not is_quantised:
            notes.append("It trains unquantised. Only 4 bits work, with CUDA and bitsandbytes.")
        if self.needs_chat_models_memory(recipe):
            notes.append(f"{self.models.status().name} is unloaded until training has ended.")
        return notes


def _max_length(facts: ModelFacts, data: TrainingData, chosen: TrainingSettings) -> int:
    context = facts.info.context_length
    if chosen.max_length and chosen.max_length > context:
        raise BadInput(f"The maximum length can be at most this model's {context:,} tokens.")
    is_text = all(example.text for example in data.examples)
    return chosen.max_length or min(TEXT_LENGTH if is_text else CHAT_LENGTH, context)


def _limits(data: TrainingData) -> WorkerLimits:
    replies = 0
    characters = 0
    for example in data.examples:
        replies += len(example.learnt)
        characters += len(example.text) + sum(len(turn.text) for turn in example.turns)
    cpu_seconds = replies * CPU_SECONDS_FOR_A_REPLY + characters * CPU_SECONDS_FOR_A_CHARACTER
    return WorkerLimits(
        memory_bytes=BASE_MEMORY_BYTES + characters * MEMORY_BYTES_FOR_A_CHARACTER,
        cpu_seconds=round(BASE_CPU_SECONDS + cpu_seconds),
    )


@contextlib.contextmanager
def _naming_the_model(model: str) -> Iterator[None]:
    try:
        yield
    except WorkerExited as exit_reason:
        raise BrokenModel(f"The process that encodes the examples {exit_reason}.") from None
    except (BrokenModel, BadInput) as error:
        if isinstance(error, BadInput) and error.field != "device":
            raise
        raise BrokenModel(f"{model} cannot be trained: {error}") from None
