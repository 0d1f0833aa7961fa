"""Shows the ranking as a table, under what can be said of it in words."""

from html import escape

import gradio as gr

from ....app import App
from ....lab.ranking.bradley_terry import Estimate
from ....lab.ranking.records import digest
from ....lab.ranking.service import COMPARE, EVERYWHERE, PICKS_AT_A_TIME
from ....lab.ranking.standings import Ranking, Standing
from ....owners import User
from ..form import Updates, hidden_value, problem_line

ALL_PICKS = "All picks"
THIS_SET = "This prompt set"
IN_COMPARE = "Compare"
INTERVAL = "95% interval"
HEADERS = [
    "Rank",
    "Contestant",
    "Score",
    INTERVAL,
    "Won, tied, lost",
    "Repetition",
    "Variety",
    "Words",
]
NOTHING = "–"
NO_PICKS = "There are no picks yet. Blind picks in Compare count too."
BATCHES = (
    f"Picks join the ranking {PICKS_AT_A_TIME} at a time, so that it does not give the labels away."
)
LEGEND = (
    "Score is the chance that you prefer its reply to an average rival's. Repetition is the share "
    "of a reply's phrases that repeat, and variety is the share that changes with the seed."
)


def source_of(scope: str, set_id: str) -> str:
    """Returns where the picks of a scope come from."""
    return {ALL_PICKS: EVERYWHERE, IN_COMPARE: COMPARE}.get(scope, set_id)


class RankingTable:
    def __init__(self, app: App) -> None:
        self._app = app
        self.digest = hidden_value()
        gr.HTML("<h2>Ranking</h2>", apply_default_css=False)
        self.scope = gr.Radio(
            [ALL_PICKS, THIS_SET, IN_COMPARE],
            value=ALL_PICKS,
            label="Picks to count",
            show_label=False,
            interactive=True,
        )
        self._verdict = gr.HTML(apply_default_css=False, elem_id="verdict")
        with gr.Column(visible=False) as self._details:
            self._table = gr.Dataframe(
                headers=HEADERS,
                datatype=["html" if header == INTERVAL else "str" for header in HEADERS],
                label="Ranking",
                show_label=False,
                buttons=[],
                interactive=False,
                wrap=True,
                elem_id="ranking",
            )
            gr.HTML(f'<p class="hint">{LEGEND}</p>', apply_default_css=False)
            self.problem = problem_line()
            with gr.Row():
                self.delete_picks = gr.Button("Delete picks")
                self.delete_replies = gr.Button("Delete replies")
        self.outputs = [self.digest, self._verdict, self._details, self._table]

    def updates(self, user: User, source: str, open_set: str, shown_digest: str) -> Updates:
        """A table that has not changed is left alone, with its selection and its order."""
        presets = self._app.user_library(user.owner).presets
        ranking = self._app.ranking.ranking(user.owner, source, presets, open_set)
        rows = _rows(ranking)
        verdict = _verdict_html(ranking)
        if digest(rows, verdict) == shown_digest:
            return {}
        return {
            self.digest: digest(rows, verdict),
            self._verdict: verdict,
            self._details: gr.update(visible=bool(rows)),
            self._table: rows,
        }


def _verdict_html(ranking: Ranking) -> str:
    count = ranking.pick_count + ranking.waiting_count
    if not count:
        return f'<p class="hint">{NO_PICKS}</p>'
    models = {standing.model for group in [*ranking.groups, ranking.unpicked] for standing in group}
    # The table names a model only where there are several.
    where = f" on {models.pop()}" if len(models) == 1 else ""
    sentences = [f"{count:,} {'pick' if count == 1 else 'picks'}{where} so far.", *ranking.verdict]
    note = f'<p class="hint">{BATCHES}</p>' if ranking.waiting_count else ""
    return f"<p>{escape(' '.join(sentences))}</p>{note}"


def _rows(ranking: Ranking) -> list[list[str]]:
    rows = []
    for number, group in enumerate(ranking.groups, 1):
        suffix = f" in group {number}" if len(ranking.groups) > 1 else ""
        scores = [_percent(each.score and each.score.value) for each in group]
        for standing, score in zip(group, scores, strict=True):
            # Those with equal scores share a place.
            rows.append(_row(f"{scores.index(score) + 1}{suffix}", standing))
    return rows + [_row(NOTHING, standing) for standing in ranking.unpicked]


def _row(place: str, standing: Standing) -> list[str]:
    score = standing.score
    return [
        place,
        standing.name,
        _percent(score and score.value),
        _interval_html(score) if score else NOTHING,
        f"{standing.won}, {standing.tied}, {standing.lost}",
        _percent(standing.repetition),
        _percent(standing.variety),
        NOTHING if standing.words is None else f"{standing.words:,.0f}",
    ]


def _interval_html(score: Estimate) -> str:
    style = f"--low: {score.low:.0%}; --value: {score.value:.0%}; --high: {score.high:.0%}"
    return f'<span class="interval" style="{style}">{100 * score.low:.0f}–{score.high:.0%}</span>'


def _percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.0%}"
