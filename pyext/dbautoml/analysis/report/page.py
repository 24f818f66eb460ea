"""Puts the page together. The template escapes every value, so a user's text stays text."""

from collections.abc import Callable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from dbautoml.analysis.evaluation import evaluate
from dbautoml.analysis.report import formats, quality, search
from dbautoml.analysis.report.facts import Facts
from dbautoml.analysis.report.plots import Plot
from dbautoml.analysis.report.reasons import Reasons
from dbautoml.analysis.report.verdict import verdict
from dbautoml.analysis.resampling import Rows
from dbautoml.analysis.results import Measurement
from dbautoml.metrics import Outcomes
from dbautoml.scoring.predictions import decide


def render(facts: Facts, poll: Callable[[], None]) -> str:
    shown, classes = _quality(facts, poll), quality.drawn_classes(facts.manifest, facts.held_out)
    return template("page.html").render(
        shown,
        facts=facts,
        verdict=verdict(facts, shown["measured"], shown["curves"]),
        reasons=facts.behaviour and Reasons(facts.manifest, facts.behaviour, classes),
        members=search.members(facts.leaderboard),
        standings=search.standings(facts.leaderboard),
        progress=search.progress_plot(facts),
    )


def _quality(facts: Facts, poll: Callable[[], None]) -> dict[str, Any]:
    manifest, held_out, score = facts.manifest, facts.held_out, facts.score
    shown: dict[str, Any] = {"measured": {}, "curves": [], "plots": [], "grid": None}
    if held_out is None or score.value is None:
        return shown
    decided = decide(held_out.values, manifest)
    predicted = decided.chosen if decided.classes is None else decided.classes.astype(int)
    outcomes = Outcomes(held_out.actual, held_out.values, predicted)
    measured = evaluate(manifest, [Rows([outcomes], held_out.weights)], poll)
    # The fit measured its own metric on all the rows, where these are a sample.
    own = Measurement(score.metric, score.value, score.low, score.high, score.baseline)
    shown["measured"] = {row.metric: row for row in [*measured, own]}
    if not manifest.classes:
        return shown | {"plots": quality.residual_plots(outcomes)}
    curves = quality.class_curves(manifest, held_out)
    drawings = (quality.gains_plot, quality.roc_plot, quality.precision_plot) if curves else ()
    plots = [
        *(draw(curves) for draw in drawings),
        quality.calibration_plot(outcomes, held_out.weights),
    ]
    return shown | {
        "curves": curves,
        "plots": plots,
        "grid": None if decided.classes is None else quality.confusion_grid(manifest, outcomes),
    }


@cache
def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("dbautoml.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        formats.figure,
        formats.percent,
        formats.seconds,
        formats.metric_name,
        formats.algorithm_name,
    )
    environment.filters |= {each.__name__: each for each in filters}
    environment.filters["grouped"] = "{:,}".format
    environment.tests["plot"] = lambda chart: isinstance(chart, Plot)
    environment.globals |= {
        "METRIC_NAMES": formats.METRIC_NAMES,
        "STAGE_NAMES": search.STAGE_NAMES,
        "ENSEMBLE_NAMES": search.ENSEMBLE_NAMES,
    }
    return environment.get_template(name)
