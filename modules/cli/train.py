"""`inglenook train` trains a LoRA adapter. It also works while the server runs."""

import hashlib
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import AlreadyExists
from ..owners import LOCAL_OWNER
from .flags import read_command_settings
from .progress import ProgressLine, write_utf_8
from .values import Parser, existing_file, path

if TYPE_CHECKING:
    from ..app import App
    from ..engine.training.run_folder import RunFolder
    from ..lab.training.examples import TrainingData
    from ..lab.training.job import TrainingJob
    from ..lab.training.plan import TrainingSettings


def _parser() -> Parser:
    parser = Parser(
        prog="inglenook train",
        description="Train a LoRA adapter for --model on your own examples.",
        epilog="Ctrl+C stops it. The same command goes on from there, also after a crash.",
    )
    add = parser.add_argument_group("training").add_argument
    add(
        "--data",
        type=existing_file,
        required=True,
        metavar="FILE",
        help="JSON Lines in OpenAI's, ShareGPT's or Alpaca's form, or plain text",
    )
    add("--output", type=path, required=True, metavar="DIR", help="a new folder for the adapter")
    add("--epochs", type=int, metavar="N", help="passes over the data (default: by its size)")
    add("--learning-rate", type=float, metavar="RATE", help="(default: by the model's size)")
    add("--rank", type=int, metavar="N", help="the adapter's rank (default: 16)")
    add("--max-length", type=int, metavar="TOKENS", help="longer examples are split")
    return parser


def run(arguments: Sequence[str]) -> int:
    write_utf_8()
    parser = _parser()
    flags, settings = read_command_settings(parser, arguments)
    if not settings.model:
        parser.error("--model is required")

    from ..engine.training.run_folder import RunFolder
    from ..lab.training.data_files import read_data_file
    from ..lab.training.job import require_unused
    from ..lab.training.plan import TrainingSettings
    from .loading import command_app

    chosen = TrainingSettings(flags.epochs, flags.learning_rate, flags.rank, flags.max_length)
    folder = RunFolder(flags.output)
    if not folder.is_unfinished:
        require_unused(folder)
    data = read_data_file(flags.data)
    progress = ProgressLine()
    with command_app(settings, progress) as app:
        model = _installed_model(app, settings.model, progress)
        fingerprint = _fingerprint(app, model, flags.data, chosen)
        job = _job(app, model, data, chosen, folder, fingerprint, progress)
        _follow(job, progress)
    _print_result(job, settings.model)
    return 0


def _installed_model(app: "App", reference: str, progress: ProgressLine) -> str:
    """Returns the model's name, after downloading it if it is on the Hub and can be trained."""
    from ..lab.training.trainable import gguf_refusal, remote_refusal

    if reference in app.planner.names():
        return reference
    if app.settings.remote_urls and not Path(reference).expanduser().exists():
        raise remote_refusal(reference)
    name = app.library.resolve_reference(reference)
    if name not in app.library.installed() and (":" in name or "gguf" in name.lower()):
        raise gguf_refusal(name)
    return app.library.fetch(name, progress, threading.Event())


def _fingerprint(app: "App", model: str, data_file: Path, chosen: "TrainingSettings") -> str:
    planner = app.training.planner
    options = planner.options(model)
    choices = (planner.folder(model).resolve(), chosen, options.device, options.dtype)
    return hashlib.sha256(repr(choices).encode() + data_file.read_bytes()).hexdigest()


def _job(
    app: "App",
    model: str,
    data: "TrainingData",
    chosen: "TrainingSettings",
    folder: "RunFolder",
    fingerprint: str,
    progress: ProgressLine,
) -> "TrainingJob":
    from ..lab.training.job import TrainingJob
    from ..lab.training.summary import describe_plan

    planner = app.training.planner
    if folder.is_unfinished:
        if folder.recipe().fingerprint != fingerprint:
            raise AlreadyExists(
                f"{folder.path} holds an unfinished run with another model, data or settings. "
                "Repeat its command to resume it, or choose a new folder."
            )
        job = TrainingJob(LOCAL_OWNER, planner, model, folder)
        progress.say(f"Resuming from step {job.losses[-1].step if job.losses else 0:,}.")
        return job

    plan = planner.plan(LOCAL_OWNER, model, data, chosen, progress, threading.Event())
    for label, fact in describe_plan(plan).items():
        progress.say(f"{label}: {fact}")
    for note in plan.notes:
        progress.say(note)
    plan = replace(plan, recipe=replace(plan.recipe, fingerprint=fingerprint))
    return TrainingJob(LOCAL_OWNER, planner, model, folder, plan)


def _follow(job: "TrainingJob", progress: ProgressLine) -> None:
    job.start()
    try:
        progress.follow(job)
    except KeyboardInterrupt:
        progress.say("Stopping after this step. Press Ctrl+C again to stop at once.")
        try:
            job.wait()
        finally:
            job.kill()
            job.wait()
        if job.is_complete:
            return
        resuming = " The same command goes on from there." if job.folder.checkpoint else ""
        progress.say(f"{job.error}{resuming}")
        raise


def _print_result(job: "TrainingJob", model: str) -> None:
    from ..lab.training.summary import describe_losses

    for comparison in job.comparisons:
        print(f"Prompt: {comparison.question}")
        print(f"Before: {comparison.before}")
        print(f"After:  {comparison.after}\n")
    print(describe_losses(job.losses))
    # Windows' shell does not know single quotes.
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    flags = join(["--model", model, "--lora", str(job.folder.path)])
    print(f"The adapter is ready. Load it with {flags}")
