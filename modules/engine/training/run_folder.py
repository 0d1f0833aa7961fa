"""The folder of one training run: the adapter, and beside it all that is needed to resume."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError
from safetensors import numpy as safetensors

from ...errors import StorageFailed
from ...library.files import write_bytes
from ...library.models.discovery import ADAPTER_CONFIG
from ...settings import UNFINISHED_TRAINING
from .messages import Loss, Recipe, TokenSequence

# The config comes last, because it is what marks a folder as an adapter.
ADAPTER_FILES = ("adapter_model.safetensors", ADAPTER_CONFIG)
RECIPE_JSON = TypeAdapter(Recipe)
LOSSES_JSON = TypeAdapter(list[Loss])


@dataclass(frozen=True)
class RunFolder:
    """Every change to it is atomic, so a kill at any moment leaves a run that can be resumed."""

    path: Path

    @property
    def work(self) -> Path:
        """It exists until the run is complete. It is hidden, so no checkpoint is listed."""
        return self.path / UNFINISHED_TRAINING

    @property
    def staging(self) -> Path:
        """Where a checkpoint is until it has been written whole."""
        return self.work / "staging"

    @property
    def has_adapter(self) -> bool:
        return (self.path / ADAPTER_CONFIG).is_file()

    @property
    def is_unfinished(self) -> bool:
        return (self.work / "recipe.json").is_file()

    @property
    def checkpoint(self) -> Path | None:
        return max(self.work.glob("checkpoint-*"), key=step_of, default=None)

    def create(self, recipe: Recipe, sequences: list[TokenSequence]) -> None:
        arrays = {
            "tokens": np.concatenate([sequence.tokens for sequence in sequences]),
            "is_learnt": np.concatenate([sequence.is_learnt for sequence in sequences]),
            "ends": np.cumsum([len(sequence.tokens) for sequence in sequences]),
        }
        write_bytes(self.work / "sequences.safetensors", safetensors.save(arrays), is_secret=True)
        write_bytes(self.work / "recipe.json", RECIPE_JSON.dump_json(recipe), is_secret=True)

    def recipe(self) -> Recipe:
        try:
            return RECIPE_JSON.validate_json((self.work / "recipe.json").read_bytes())
        except (OSError, ValidationError):
            raise StorageFailed(f"The run in {self.path} is damaged. Start another.") from None

    def sequences(self) -> list[TokenSequence]:
        arrays = safetensors.load_file(self.work / "sequences.safetensors")
        cuts = arrays["ends"][:-1]
        tokens = np.split(arrays["tokens"], cuts)
        return list(map(TokenSequence, tokens, np.split(arrays["is_learnt"], cuts)))

    def losses(self) -> list[Loss]:
        """Returns the losses up to the last checkpoint."""
        checkpoint = self.checkpoint
        if checkpoint is None:
            return []
        return LOSSES_JSON.validate_json((checkpoint / "losses.json").read_bytes())

    def commit_checkpoint(self, step: int, losses: list[Loss]) -> None:
        """Makes the checkpoint in `staging` the run's last, and deletes the earlier ones."""
        staged = self.staging / f"checkpoint-{step}"
        (staged / "losses.json").write_bytes(LOSSES_JSON.dump_json(losses))
        for path in staged.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        earlier = list(self.work.glob("checkpoint-*"))
        staged.rename(self.work / staged.name)
        for checkpoint in earlier:
            shutil.rmtree(checkpoint, ignore_errors=True)

    def publish_adapter(self) -> None:
        """Copies the last checkpoint's adapter to where peft and Inglenook look for it."""
        checkpoint = self.checkpoint
        assert checkpoint
        for name in ADAPTER_FILES:
            write_bytes(self.path / name, (checkpoint / name).read_bytes())

    def remove_work(self) -> None:
        # The recipe goes first, so that what a kill leaves is not taken for a run to resume.
        (self.work / "recipe.json").unlink(missing_ok=True)
        shutil.rmtree(self.work, ignore_errors=True)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])
