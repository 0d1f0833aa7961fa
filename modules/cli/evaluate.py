"""The `evaluate` command, which scores models on text files."""

import argparse
import json
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import InglenookError
from ..owners import LOCAL_OWNER
from .flags import read_command_settings
from .progress import ProgressLine
from .values import HelpFormatter, Parser, path, whole_number

if TYPE_CHECKING:
    from ..app import App
    from ..lab.evaluation.corpus import Corpus
    from ..lab.evaluation.records import Evaluation

MIN_TOKENS = 16


def _build_parser() -> Parser:
    parser = Parser(
        prog="inglenook evaluate",
        formatter_class=HelpFormatter,
        description="Score models on a text: perplexity, bits per byte, speed and memory. Repeat "
        "--model to compare several, with the KL divergence of each from a reference.",
        epilog="The exit status is 1 if any model could not be scored.",
    )
    add = parser.add_argument_group("evaluation").add_argument
    add(
        "--text",
        type=path,
        action="append",
        required=True,
        metavar="FILE",
        help="a text file to score; may be repeated",
    )
    add(
        "--reference",
        metavar="MODEL",
        help="the model that the others are compared with (default: the first --model)",
    )
    add(
        "--max-tokens",
        type=whole_number(MIN_TOKENS, 10**9),
        metavar="N",
        help="score only about this many tokens, from the start of each text",
    )
    add("--json", action="store_true", help="print a JSON list, with an object for each model")
    return parser


def run(arguments: Sequence[str]) -> int:
    parser = _build_parser()
    # The load flags take one --model, to which --lora and its like apply. That is the first.
    models_parser = Parser(prog=parser.prog, add_help=False)
    models_parser.add_argument("--model", action="append", default=[])
    models = models_parser.parse_known_args(arguments)[0].model
    first = [f"--model={model}" for model in models[:1]]
    flags, settings = read_command_settings(parser, [*arguments, *first])
    if not models or not all(models):
        parser.error("name a model with --model")
    if flags.reference and flags.reference not in models:
        models.insert(0, flags.reference)

    from ..lab.evaluation.corpus import Corpus, file_source
    from .loading import command_app

    progress = ProgressLine()
    sources = [file_source(file) for file in flags.text]
    for source in sources:
        if source.note:
            progress.say(f"{source.name}: {source.note}")
    # The reference is scored first.
    order = sorted(range(len(models)), key=lambda index: models[index] != flags.reference)
    with command_app(settings, progress) as app:
        corpus = Corpus(sources, flags.max_tokens)
        evaluation = _evaluate(app, [models[index] for index in order], corpus, progress)
    _print(evaluation, order, flags, progress)
    return 0 if len(evaluation.scored) == len(models) else 1


def _evaluate(
    app: "App", models: list[str], corpus: "Corpus", progress: ProgressLine
) -> "Evaluation":
    """Returns an evaluation with a result for each model, under the name that it was given by."""
    from ..lab.evaluation.records import ModelResult

    for url in app.settings.remote_urls:
        app.model_service.servers.add_from_flag(url, app.settings)
    names = {}
    problems = {}
    for model in models:
        try:
            names[model] = _name_in_library(app, model, progress)
        except InglenookError as error:
            problems[model] = str(error)
    app.planner.settings_store.flagged_model = names.get(str(app.settings.model))

    job = app.evaluations.new_job(LOCAL_OWNER, [names[m] for m in models if m in names], corpus)
    if names:
        if problems:  # it may be worth starting again
            progress.say(f"Going on without {', '.join(problems)}.")
        job.start()
        progress.follow(job)
    scored = iter(job.evaluation.results)
    results = tuple(
        ModelResult(model=model, problem=problems[model])
        if model in problems
        else next(scored).model_copy(update={"model": model})
        for model in models
    )
    return job.evaluation.model_copy(update={"results": results})


def _name_in_library(app: "App", model: str, progress: ProgressLine) -> str:
    """Finds a model by its name, path or Hub id, and downloads it if need be."""
    by_id = {source.model.id: name for name, source in app.remotes.models().items()}
    if model in app.planner.names():
        return model
    if model in by_id:
        return by_id[model]
    return app.library.fetch(app.library.resolve_reference(model), progress, threading.Event())


def _print(
    evaluation: "Evaluation", order: list[int], flags: argparse.Namespace, progress: ProgressLine
) -> None:
    """`order` has each result's place among the flags, which is its place in the JSON list."""
    from ..lab.evaluation import report
    from ..lab.evaluation.figures import plain_rows
    from ..lab.evaluation.labels import labeller

    if flags.json:
        rows = dict(zip(order, plain_rows(evaluation), strict=True))
        print(json.dumps([rows[index] for index in sorted(rows)], indent=2, allow_nan=False))
    elif evaluation.scored:
        label = labeller([result.model for result in evaluation.results])
        table = report.table(evaluation, label)
        name_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        for name, *cells in table:
            print(name.ljust(name_width), *map(str.rjust, cells, widths), sep="  ")
        lines = report.findings(evaluation, label) + report.notes(evaluation, label)
        print("", *lines, *report.runs(evaluation), sep="\n")
    for problem in report.problems(evaluation):
        progress.say(f"inglenook: {problem}")
