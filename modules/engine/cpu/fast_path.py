"""Puts a loaded model on the kernels, and proves them against transformers and torch."""

from dataclasses import dataclass

from transformers import PreTrainedModel

from ...callbacks import OnProgress, Progress
from ..runner import Runner
from ..self_checks import agree, trial_step
from .fused_runner import FusedRunner, is_llama_family, unknown_feature
from .jit import claim_threads, has_compiled_before
from .packing import WithoutKernels, pack_model

COMPILING = "Compiling kernels for this CPU, once"


@dataclass(frozen=True)
class FastPath:
    runner: Runner
    weight_bytes: int
    notes: tuple[str, ...] = ()


def speed_up(
    model: PreTrainedModel,
    general: Runner,
    probe: list[int],
    in_8bit: bool,
    on_progress: OnProgress,
) -> FastPath:
    """`general` runs the model through transformers, and from here on its matrices on the kernels.

    Raises if the kernels get the model wrong. It is then packed, and must be loaded afresh.
    """
    threads = claim_threads()
    weight_bytes = pack_model(model, in_8bit, threads, on_progress)
    on_progress(Progress("Checking the kernels" if has_compiled_before() else COMPILING))
    with WithoutKernels():
        reference = trial_step(general, probe)

    notes: tuple[str, ...] = ()
    if is_llama_family(model):
        if feature := unknown_feature(model):
            reason = f"it does not know {feature}"
        elif agree(trial_step(fused := FusedRunner(model, threads), probe), reference):
            return FastPath(fused, weight_bytes)
        else:
            reason = "it disagreed with transformers"
        notes = (f"This model runs without the fused CPU step, and so more slowly: {reason}.",)
    if not agree(trial_step(general, probe), reference):
        raise ArithmeticError("they disagreed with torch")
    return FastPath(general, weight_bytes, notes)
