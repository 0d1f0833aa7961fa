"""The Teach tab's plan, run and comparisons as HTML. All text of users and models is escaped."""

from collections.abc import Sequence
from html import escape

from ...engine.training.messages import Comparison
from ...lab.training.dataset import Span
from ...lab.training.plan import TrainingPlan
from ...lab.training.service import Run
from ...lab.training.summary import describe_losses, describe_plan

SHOWN_SPANS = 8
SHOWN_CHARACTERS = 600


def plan_html(plan: TrainingPlan) -> str:
    facts = {"Model": plan.model, **describe_plan(plan)}
    rows = "".join(f"<dt>{label}</dt><dd>{escape(text)}</dd>" for label, text in facts.items())
    notes = "".join(f'<p class="hint">{escape(note)}</p>' for note in plan.notes)
    samples = "".join(map(_sample_html, plan.dataset.samples))
    return f"""
        <h2>What will be learnt</h2>
        <p class="hint">The model reads each example, and learns to write the marked part.</p>
        <div class="teach-columns">{samples}</div>
        <dl class="teach-facts">{rows}</dl>{notes}"""


def _sample_html(spans: list[Span]) -> str:
    parts = []
    for span in spans[:SHOWN_SPANS]:
        text = escape(_shortened(span.text))
        parts.append(f"<mark>{text}</mark>" if span.is_learnt else text)
    if len(spans) > SHOWN_SPANS:
        parts.append(" […]")
    return f'<p class="teach-sample" tabindex="0">{"".join(parts)}</p>'


def _shortened(text: str) -> str:
    half = SHOWN_CHARACTERS // 2
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:half]} […] {text[-half:]}"


def run_html(run: Run, adapters_in_use: Sequence[str]) -> str:
    step = run.losses[-1].step if run.losses else 0
    progress = f"step {step:,} of {run.record.total_steps:,}"
    if run.is_running:
        state = f"At {progress}, on {run.record.model}."
    elif run.folder.is_unfinished:
        state = f"Unfinished, at {progress}, on {run.record.model}."
    else:
        state = f"Trained on {run.record.model}."
    lines = [f"{state} {describe_losses(run.losses)}"]
    if adapters_in_use:
        lines.append(
            f"Chats now use {' and '.join(adapters_in_use)}. To keep an adapter after a restart, "
            "tick it in the model's settings under Models."
        )
    return "".join(f'<p class="teach-line">{escape(line)}</p>' for line in lines)


def comparisons_html(comparisons: Sequence[Comparison]) -> str:
    if not comparisons:
        return ""
    return "<h2>Before and after</h2>" + "".join(map(_comparison_html, comparisons))


def _comparison_html(comparison: Comparison) -> str:
    example = "Held back from training" if comparison.is_held_back else "Your example"
    answers = {"Before": comparison.before, "After": comparison.after, example: comparison.expected}
    columns = "".join(
        f"<div><dt>{label}</dt><dd>{escape(text)}</dd></div>" for label, text in answers.items()
    )
    return f"""
        <section class="teach-comparison">
          <h3>{escape(_shortened(comparison.question))}</h3>
          <dl class="teach-columns">{columns}</dl>
        </section>"""
