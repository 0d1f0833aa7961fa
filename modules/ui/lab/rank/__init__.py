"""The Rank tab."""

from ....app import App
from ..form import Form
from .tab import RankTab


def draw(app: App, form: Form) -> None:
    RankTab(app, form)
