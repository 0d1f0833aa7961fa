"""Plots an evaluation's quality against speed and memory.

Gradio's own scatter plot has no error bars, so these are Vega-Lite specifications for `gr.Plot`.
"""

import json

from gradio.components.plot import AltairPlotData, PlotData

from ...lab.evaluation.estimates import Estimate
from ...lab.evaluation.figures import Figures, figures_of
from ...lab.evaluation.labels import Label
from ...lab.evaluation.records import Evaluation
from ...lab.evaluation.report import with_margin
from ...types import Json

# They can be told apart in both themes.
COLOURS = (
    *("#cf6a35", "#3f87c5", "#4c9a5d", "#9a6fc4", "#c9a227"),
    *("#d05c8a", "#2fa3a0", "#8f857a", "#6672d8", "#8aa33a"),
)
# The axis of costs reaches this far beyond the largest.
X_MARGIN = 1.1
# About this much of a legend fits across a phone.
LEGEND_CHARACTERS = 40
FONT_SIZES = {"labelFontSize": 12, "titleFontSize": 12}
ZERO = Estimate(0, None)


def quality_plots(evaluation: Evaluation, label: Label) -> list[PlotData | None]:
    """Returns the plots against speed and against memory, or None where there is no point."""
    scored = [figures for figures in figures_of(evaluation) if figures.bits_per_byte]
    title, qualities = _qualities(scored)
    points = []
    for figures, quality in zip(scored, qualities, strict=True):
        result = figures.result
        point = {
            "model": label(result.model),
            "quality": quality.value,
            "low": quality.value - (quality.margin or 0),
            "high": quality.value + (quality.margin or 0),
            "text": with_margin(quality),
            "speed": result.decode_speed,
            "memory": result.memory_bytes and result.memory_bytes / 1e9,
        }
        points.append(point)
    return [
        _plot(points, "speed", "Decode speed, tokens a second", title),
        _plot(points, "memory", "Memory, GB", title),
    ]


def _qualities(scored: list[Figures]) -> tuple[str, list[Estimate]]:
    """Returns the surest measure that all the models have, with its name."""
    if len(scored) < 2:
        return "Bits per byte", [each.bits_per_byte or ZERO for each in scored]
    if all(each.kl_divergence for each in scored[1:]):
        return "KL divergence", [each.kl_divergence or ZERO for each in scored]
    return "Extra bits per byte", [each.difference or ZERO for each in scored]


def _plot(points: list[Json], cost: str, cost_title: str, title: str) -> PlotData | None:
    if not any(point[cost] for point in points):
        return None
    x_limit = X_MARGIN * max(point[cost] or 0 for point in points)
    x_axis = {"type": "quantitative", "scale": {"domain": [0, x_limit]}, "title": cost_title}
    y_scale = {"zero": False, "padding": 12, "nice": False}
    y_axis = {"type": "quantitative", "scale": y_scale, "title": f"{title} (lower is better)"}
    tooltip = [
        {"field": "model", "title": "Model"},
        {"field": "text", "title": title},
        {"field": cost, "title": cost_title, "format": ",.2f"},
    ]
    columns = max(LEGEND_CHARACTERS // (4 + max(len(point["model"]) for point in points)), 1)
    specification = {
        "description": f"{title} against {cost}, with error bars",
        "data": {"values": [point for point in points if point[cost]]},
        # A canvas could not follow the theme, and the menu of actions leads to another site.
        "usermeta": {"embedOptions": {"renderer": "svg", "actions": False}},
        "height": 320,
        "background": "transparent",
        "autosize": {"type": "fit", "contains": "padding"},
        "encoding": {
            "x": {**x_axis, "field": cost},
            "color": {
                "field": "model",
                "scale": {"domain": [point["model"] for point in points], "range": COLOURS},
                "legend": {
                    "orient": "bottom",
                    "title": None,
                    "columns": columns,
                    "labelLimit": 260,
                },
            },
        },
        "layer": [
            {
                "mark": {"type": "rule", "strokeWidth": 2},
                "encoding": {"y": {**y_axis, "field": "low"}, "y2": {"field": "high"}},
            },
            {
                "mark": {"type": "circle", "size": 90, "opacity": 1},
                "encoding": {"y": {**y_axis, "field": "quality"}, "tooltip": tooltip},
            },
        ],
        "config": {
            "axis": {"domain": False, "tickCount": 5, "titleFontWeight": 400, **FONT_SIZES},
            "legend": FONT_SIZES,
        },
    }
    # Gradio fits a plot to its column only if it has a `chart`, and restyles it unless that is "".
    return AltairPlotData.model_construct(type="altair", plot=json.dumps(specification), chart="")
