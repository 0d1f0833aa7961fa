"""Asks the model what the samplers would make of a reply's next token."""

from dataclasses import replace

from ..boundary import Charting
from ..callbacks import Chart
from ..generation.generate import Request, generate
from ..generation.manager import ModelManager


def chart_of(models: ModelManager, request: Request, effort: Charting) -> Chart | None:
    """None if it is not quick, and was only wanted if so."""
    with generate(models, replace(request, chart=effort)).stream as stream:
        return next((event for event in stream if isinstance(event, Chart)), None)
