"""Trains with transformers' Trainer, on the steps of a recipe and with loss on chosen tokens."""

import math
import shutil
import threading
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from ...errors import InglenookError
from .messages import Batch, Loss, Recipe, Saved, Stepped, TokenSequence
from .run_folder import RunFolder

SEED = 0
WARMUP_SHARE = 0.05
DECAY_SHARE = 0.3
# Checkpoints come seldom enough to take at most this share of the time.
MAX_SAVING_SHARE = 0.05

Tensors = dict[str, torch.Tensor]


class Diverged(InglenookError):
    """The loss or the adapter is no longer a finite number."""

    def __init__(self, step: int, recipe: Recipe) -> None:
        remedy = f"Start again with a learning rate below {recipe.learning_rate:g}"
        if recipe.device_config.dtype == "float16":
            remedy += ", or with the precision fp32"
        super().__init__(f"Training diverged at step {step}: the loss is not a number. {remedy}.")


def collate(sequences: list[TokenSequence], batch: Batch) -> Tensors:
    """Pads on the right. A decoder never looks ahead, so that needs no attention mask."""
    tokens = [torch.tensor(sequences[index].tokens, dtype=torch.long) for index in batch]
    is_learnt = [torch.tensor(sequences[index].is_learnt) for index in batch]
    return {
        "tokens": pad_sequence(tokens, batch_first=True),
        "is_learnt": pad_sequence(is_learnt, batch_first=True),
    }


def summed_loss(model: Any, batch: Tensors) -> torch.Tensor:
    """Returns the cross-entropy of the learnt tokens.

    Only their positions reach the output head, whose logits would take more memory than all layers.
    """
    tokens = batch["tokens"]
    has_loss = batch["is_learnt"][:, 1:]

    def keep_positions_with_loss(_: Any, arguments: tuple[torch.Tensor]) -> torch.Tensor:
        [hidden] = arguments
        return hidden[has_loss.to(hidden.device)][None]

    with model.get_output_embeddings().register_forward_pre_hook(keep_positions_with_loss):
        logits = model(input_ids=tokens[:, :-1], use_cache=False).logits[0]
    targets = tokens[:, 1:][has_loss].to(logits.device)
    return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum")


class _Arguments(TrainingArguments):
    @property
    def n_gpu(self) -> int:
        """With more, Trainer would copy a model to each GPU. A large one is spread over them."""
        return min(super().n_gpu, 1)


class AdapterTrainer(Trainer):
    """Each item of its data set is one whole step, so a resumed run repeats no random choice."""

    loss_is_scaled_for_ga = True

    def __init__(self, model: Any, recipe: Recipe, folder: RunFolder) -> None:
        self.recipe = recipe
        self.last_loss = math.nan
        self._sequences = folder.sequences()
        shutil.rmtree(folder.staging, ignore_errors=True)
        super().__init__(
            model,
            _arguments(recipe, folder),
            data_collator=self._collate_step,
            train_dataset=recipe.steps,
        )
        self.remove_callback(PrinterCallback)

    def _collate_step(self, items: list[Any]) -> dict[str, Any]:
        [step] = items
        return {"batches": [collate(self._sequences, batch) for batch in step]}

    def training_step(
        self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None
    ) -> torch.Tensor:
        learnt_tokens = sum(int(batch["is_learnt"].sum()) for batch in inputs["batches"])
        loss = torch.zeros((), device=self.args.device)
        for batch in inputs["batches"]:
            loss += super().training_step(model, batch, learnt_tokens).to(loss.device)
        self.last_loss = float(loss)
        if not math.isfinite(self.last_loss):
            raise Diverged(self.state.global_step + 1, self.recipe)
        return loss

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        return summed_loss(model, inputs) / num_items_in_batch

    def validation_loss(self) -> float:
        model: Any = self.model
        model.eval()
        total = 0.0
        learnt_tokens = 0
        with torch.no_grad():
            for indexes in self.recipe.validation:
                batch = self._prepare_inputs(collate(self._sequences, indexes))
                total += float(summed_loss(model, batch))
                learnt_tokens += int(batch["is_learnt"].sum())
        if not math.isfinite(total):
            raise Diverged(self.state.global_step, self.recipe)
        return total / learnt_tokens


def _arguments(recipe: Recipe, folder: RunFolder) -> TrainingArguments:
    steps = len(recipe.steps)
    device = recipe.device_config.device
    mixed_dtype = recipe.device_config.dtype if device == "cuda" else None
    return _Arguments(
        output_dir=str(folder.staging),
        use_cpu=device == "cpu",
        bf16=mixed_dtype == "bfloat16",
        fp16=mixed_dtype == "float16",
        activation_checkpointing=recipe.recomputes,
        learning_rate=recipe.learning_rate,
        lr_scheduler_type="warmup_stable_decay",
        # The first step of a warm-up has a rate of 0, so a very short run has none.
        warmup_steps=round(WARMUP_SHARE * steps),
        lr_scheduler_kwargs={"num_decay_steps": int(DECAY_SHARE * steps)},
        num_train_epochs=1,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        seed=SEED,
    )


class Reporter(TrainerCallback):
    """Reports losses, asks for checkpoints and commits them, and stops when it is told to."""

    def __init__(
        self,
        trainer: AdapterTrainer,
        folder: RunFolder,
        checkpoint_seconds: float,
        send: Callable[[object], None],
        stopping: threading.Event,
    ) -> None:
        self._trainer = trainer
        self._recipe = trainer.recipe
        self._folder = folder
        self._checkpoint_seconds = checkpoint_seconds
        self._send = send
        self._stopping = stopping
        self._losses = folder.losses()
        self._step_ended_at = time.monotonic()
        self._next_checkpoint_at = time.monotonic() + checkpoint_seconds

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        new_losses = []
        if state.global_step == 0 and self._recipe.validation_steps:
            new_losses.append(Loss(0, None, self._trainer.validation_loss()))
        self._losses += new_losses
        self._send(Stepped(new_losses))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step = state.global_step
        validates = step in self._recipe.validation_steps
        validation_loss = self._trainer.validation_loss() if validates else None
        self._losses.append(Loss(step, self._trainer.last_loss, validation_loss))
        self._send(Stepped(self._losses[-1:]))

        self._step_ended_at = time.monotonic()
        is_last = step == len(self._recipe.steps) or self._stopping.is_set()
        control.should_training_stop = is_last
        control.should_save = is_last or self._step_ended_at >= self._next_checkpoint_at
        if control.should_save and not self._has_finite_weights():
            raise Diverged(step, self._recipe)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._folder.commit_checkpoint(state.global_step, self._losses)
        self._send(Saved())
        now = time.monotonic()
        least_interval = (now - self._step_ended_at) / MAX_SAVING_SHARE
        self._next_checkpoint_at = now + max(self._checkpoint_seconds, least_interval)

    def _has_finite_weights(self) -> bool:
        model: Any = self._trainer.model
        return all(each.isfinite().all() for each in model.parameters() if each.requires_grad)
