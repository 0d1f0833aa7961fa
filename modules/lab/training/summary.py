"""A plan and a run's losses in words, for the page and the command alike."""

from collections.abc import Sequence

from ...engine.training.messages import Loss
from ...jobs import duration
from ...memory import format_size
from .examples import counted
from .plan import TrainingPlan

# One step's loss says little, so the first and last are means over this share of the steps.
AVERAGED_SHARE = 0.05


def describe_plan(plan: TrainingPlan) -> dict[str, str]:
    """Returns a few facts, each by its label."""
    dataset = plan.dataset
    recipe = plan.recipe
    data = counted(plan.examples, "example")
    if plan.replies:
        data += f" with {counted(plan.replies, 'reply', 'replies')}"
    data += f". Of {dataset.tokens:,} tokens, {dataset.learnt_tokens:,} are learnt."

    validation = "None, as there are too few examples."
    if dataset.held_back:
        validation = f"{len(dataset.held_back):,} of {len(dataset.sequences):,} sequences"
        until = ", and learnt towards the end." if dataset.learns_held_back else "."
        validation += f" held back{until}"

    device = [str(recipe.device_config)]
    if recipe.is_4_bit:
        device.append("4-bit weights (QLoRA)")
    if recipe.recomputes:
        device.append("gradient checkpointing")
    return {
        "Data": data,
        "Validation": validation,
        "Training": f"{counted(plan.epochs, 'epoch')} in {counted(len(recipe.steps), 'step')}, "
        f"with rank {recipe.rank} and a learning rate of {recipe.learning_rate:g}.",
        "Device": " · ".join(device),
        "Memory": f"About {format_size(recipe.needed_bytes)}, with room for "
        f"{format_size(plan.room_bytes)}.",
        "Time": f"About {duration(plan.seconds)}." if plan.seconds else "Known once it has begun.",
    }


def describe_losses(losses: Sequence[Loss]) -> str:
    training = [loss.training for loss in losses if loss.training is not None]
    if not training:
        return ""
    count = max(round(AVERAGED_SHARE * len(training)), 1)
    first = sum(training[:count]) / count
    last = sum(training[-count:]) / count
    text = f"The training loss went from {first:.2f} to {last:.2f}"
    validation = [loss.validation for loss in losses if loss.validation is not None]
    if len(validation) > 1:
        text += f", and the validation loss from {validation[0]:.2f} to {validation[-1]:.2f}"
    return f"{text}."
