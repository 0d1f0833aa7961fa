"""Checks the Lab's scores of GGUF files against llama-perplexity's, on the very same windows.

Run it as `python -m benchmarks.evaluation --llama-cpp DIR`.
"""

import argparse
import contextlib
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modules.app import App
from modules.generation.scoring import score
from modules.lab.evaluation.distributions import TOP_TOKENS, ReferenceDistributions
from modules.lab.evaluation.scored_tokens import ScoredTokens
from modules.settings import Settings
from modules.types import LoadOptions, Scoring

from . import perplexity, yardstick
from .versus import models, report

QUANTISATIONS = ("F16", "Q8_0", "Q4_K_M", "Q4_0")
# llama-perplexity scores what follows the middle token of a window.
FIRST_SCORED = perplexity.SCORED + 1
LABELS = ["Mean PPL(Q) :", "Mean KLD:", "Same top p:"]


class Figures(NamedTuple):
    perplexity: float
    divergence: float = 0
    # In percent.
    agreement: float = 100


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--llama-cpp", type=Path, required=True, help="the folder with llama.cpp's programs")
    add("--size", choices=("135M", "360M", "1.7B"), default="1.7B", help="of SmolLM2-Instruct")
    add("--windows", type=int, default=2, help="how many windows of 512 tokens are scored")
    add("--threads", type=int, default=yardstick.cores())
    add("--loaders", nargs="+", choices=("inglenook", "llama.cpp"), default=["inglenook"])
    return parser.parse_args()


def on_llama_perplexity(
    flags: argparse.Namespace, files: list[Path], folder: Path
) -> tuple[list[Figures], perplexity.Windows]:
    binaries, threads = flags.llama_cpp, flags.threads
    logits = folder / "logits"
    value, windows = perplexity.save_logits(binaries, files[0], flags.windows, logits, threads)
    figures = [Figures(value)]
    against_reference: list[object] = ["--kl-divergence", "--kl-divergence-base", logits]
    for file in files[1:]:
        values = perplexity.llama_perplexity(binaries, file, threads, against_reference, LABELS)
        figures.append(Figures(*values))
    return figures, windows


def on_inglenook(app: App, files: list[Path], windows: perplexity.Windows) -> list[Figures]:
    """Scores the files as an evaluation does. The first is the reference."""
    ids = [token for window in windows for token in window[FIRST_SCORED:]]
    scoring = Scoring(FIRST_SCORED, TOP_TOKENS)
    figures = []
    reference = None
    with contextlib.closing(ReferenceDistributions(app.settings.scratch)) as distributions:
        for file in files:
            app.models.switch(app.library.resolve_reference(str(file))).result()
            scored = ScoredTokens(file.name, ids)
            divergences = []
            with app.models.lease() as model:
                for window in windows:
                    for scores in score(model, window, scoring, "", threading.Event()):
                        if reference is None:
                            distributions.write(scored.count, scores)
                        divergences += distributions.divergences(scored.count, scores)
                        scored.add(scores)
            reference = reference or scored
            agreement = 100 * np.mean(scored.top_ids[:, 0] == reference.top_ids[:, 0])
            divergence = float(np.mean(divergences))
            figures.append(Figures(np.exp(scored.loss.mean()), divergence, agreement))
    return figures


def show(loader: str, ours: list[Figures], theirs: list[Figures]) -> None:
    report.show(f"## With the loader {loader}")
    rows = []
    for name, our, their in zip(QUANTISATIONS, ours, theirs, strict=True):
        within = report.Target(0.99, 1.01)
        rows.append(report.comparison(f"{name}, perplexity", our[0], their[0], within))
        if their.divergence:
            rows.append(report.comparison(f"{name}, KL divergence", our[1], their[1], None))
            rows.append(report.comparison(f"{name}, same top token, %", our[2], their[2], None))
    report.show_comparisons(["Inglenook", "llama-perplexity"], rows)
    for program, figures in (("Inglenook", ours), ("llama-perplexity", theirs)):
        order = np.argsort([each.divergence for each in figures])
        report.show(f"{program}, by KL divergence: {', '.join(QUANTISATIONS[i] for i in order)}.")


def main() -> None:
    flags = parse_flags()
    files = [models.smollm_gguf(flags.llama_cpp, flags.size, name) for name in QUANTISATIONS]
    with tempfile.TemporaryDirectory() as folder:
        theirs, windows = on_llama_perplexity(flags, files, Path(folder))
        for loader in flags.loaders:
            options = LoadOptions("cpu", context_length=1024, threads=flags.threads, loader=loader)
            settings = Settings(user_data=Path(folder), load=options, has_database=False)
            with contextlib.closing(App(settings)) as app:
                show(loader, on_inglenook(app, files, windows), theirs)


if __name__ == "__main__":
    main()
