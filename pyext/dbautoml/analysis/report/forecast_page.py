"""The report on a forecast model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbautoml.analysis.report.facts import Records
from dbautoml.analysis.report.forecast_facts import SERVED, Judgement, Standing, Tested
from dbautoml.analysis.report.formats import algorithm_name, figure, metric_name, percent
from dbautoml.analysis.report.page import template
from dbautoml.analysis.report.plots import Axis, Mark, Plane, Plot, Row, RowChart
from dbautoml.analysis.report.verdict import Verdict
from dbautoml.scoring.model import Floats

_STAGE_NAMES = {
    "read": "Read the series",
    "effects": "Try outside effects",
    "backtest": "Backtest methods",
    "blend": "Weigh them",
    "refit": "Fit again",
    "test": "Test",
}
_CHANCE = 0.05
_MOST_BACKTESTS = 3


@dataclass(frozen=True)
class Example:
    """One series. Times are seconds since 1970."""

    position: int
    title: str
    past: Floats
    actual: Floats
    future: Floats
    forecast: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class ForecastFacts(Records):
    target: str
    series: int
    period: str
    horizon: int
    level: float
    weights: Mapping[str, float]
    examples: Sequence[Example]
    judgement: Judgement | None
    tested: Tested | None


def render(facts: ForecastFacts) -> str:
    judgement, tested = facts.judgement, facts.tested
    backtests = [_backtest_plot(each, tested, facts) for each in facts.examples] if tested else []
    return template("forecast.html").render(
        facts=facts,
        verdict=_verdict(facts),
        outlooks=[_outlook_plot(example, facts) for example in facts.examples],
        backtests=list(filter(None, backtests))[:2],
        steps=judgement and _step_plot(judgement, facts.score.metric),
        ranks=judgement and _rank_chart(judgement),
        costs=judgement and _cost_plot(judgement, facts),
        stage_names=_STAGE_NAMES,
    )


def _verdict(facts: ForecastFacts) -> Verdict:
    judgement, is_naive = facts.judgement, any(each.kind == "naive" for each in facts.findings)
    if judgement is None:
        why = "was imported" if facts.history.origin == "import" else "had too little history"
        return Verdict("caution", "This model has not been tested", [f"It {why}."])
    served, naive = judgement.standing(SERVED), judgement.standing("naive")
    covered = (
        f"Its {percent(facts.level)} intervals held {percent(judgement.coverage)} of the values "
        "in the test window."
    )
    if is_naive:
        return Verdict("caution", "Nothing beat the naive forecast", [covered])
    gain = 1 - served.score / naive.score if naive.score else 0.0
    is_sure = judgement.p_value < _CHANCE
    points = [
        f"On a window that steered no choice, its error is {percent(abs(gain))} "
        f"{'lower' if gain > 0 else 'higher'} than that of repeating the last value.",
        f"It won {served.wins:,} and lost {served.losses:,} of {judgement.units:,} "
        f"{judgement.unit}. Chance {'does not' if is_sure else 'could'} explain that "
        f"({judgement.test}, p {_p_value(judgement.p_value)}).",
        covered,
    ]
    if gain <= 0:
        return Verdict("bad", "No better than the naive forecast in the test", points)
    if is_sure:
        return Verdict("good", "Clearly better than the naive forecast", points)
    return Verdict("caution", "Better than the naive forecast, on little evidence", points)


def _p_value(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"= {figure(p_value, 2)}"


def _plane(times: Floats, values: Floats, target: str) -> Plane:
    return Plane(Axis.of_dates("", times), Axis.around(target, values[~np.isnan(values)]))


def _history(plane: Plane, times: Floats, values: Floats) -> Mark:
    seen = ~np.isnan(values)
    draw = plane.line if seen.sum() > 1 else plane.dots
    return draw(times[seen], values[seen], "past", "Actual")


def _outlook_plot(example: Example, facts: ForecastFacts) -> Plot:
    values = np.r_[example.actual, example.low, example.high]
    plane = _plane(np.r_[example.past, example.future], values, facts.target)
    # The forecast is drawn on from the last value, so that one of a single step shows too.
    last = np.flatnonzero(~np.isnan(example.actual))[-1:]
    times = np.r_[example.past[last], example.future]
    low, middle, high = (
        np.r_[example.actual[last], each] for each in (example.low, example.forecast, example.high)
    )
    marks = [
        plane.band(times, low, high, "s0", f"{percent(facts.level)} interval"),
        _history(plane, example.past, example.actual),
        plane.line(times, middle, "s0", "Forecast"),
    ]
    return plane.plot(example.title, "", marks)


def _backtest_plot(example: Example, tested: Tested, facts: ForecastFacts) -> Plot | None:
    """The latest forecasts of the test window that do not overlap."""
    rows: list[int] = []
    for row in np.flatnonzero(tested.series == example.position).tolist():
        if not rows or tested.timestamps[row, -1] < tested.timestamps[rows[-1], 0]:
            rows.append(row)
    rows = rows[: _MOST_BACKTESTS if tested.actual.shape[1] > 1 else None]
    if not rows:
        return None
    times = tested.timestamps[rows] / 1e6
    shown = example.past >= times.min() - max(np.ptp(times), np.ptp(example.past) / 4)
    values = np.r_[example.actual[shown], *tested.low[rows], *tested.high[rows]]
    plane = _plane(np.r_[example.past[shown], times.ravel()], values, facts.target)
    marks = [_history(plane, example.past[shown], example.actual[shown])]
    # Forecasts of one step make one line.
    pieces = [np.array(rows)] if times.shape[1] == 1 else [np.array([row]) for row in rows]
    for piece in pieces:
        at, low, high, made, naive = (
            array[piece].ravel()
            for array in (
                tested.timestamps / 1e6,
                tested.low,
                tested.high,
                tested.forecast,
                tested.naive,
            )
        )
        drawn = [
            plane.band(at, low, high, "s0", f"{percent(facts.level)} interval"),
            plane.line(at, naive, "guide", "Naive"),
            (plane.line if len(at) > 1 else plane.dots)(at, made, "s0", "Forecast"),
        ]
        marks += drawn if piece is pieces[0] else [replace(mark, label=None) for mark in drawn]
    return plane.plot(example.title, "Forecasts from earlier origins, beside what happened.", marks)


def _step_plot(judgement: Judgement, metric: str) -> Plot:
    curves = judgement.by_step
    steps = np.arange(len(curves[SERVED])) + 1
    x = Axis.around("Periods ahead", [0, max(len(steps), 5)])
    x = replace(x, ticks=[(at, label) for at, label in x.ticks if at == round(at)])
    plane = Plane(x, Axis.around(metric_name(metric), np.r_[0, *curves.values()]))
    styles = {SERVED: "s0", "naive": "plain", "seasonal_naive": "s1", "zero": "s2"}
    draw = plane.line if len(steps) > 1 else plane.dots
    marks = [draw(steps, curves[m], styles[m], algorithm_name(m)) for m in reversed(curves)]
    return plane.plot("Error by horizon", "Lower is better.", marks)


def _rank_chart(judgement: Judgement) -> RowChart:
    """Demšar's critical-difference diagram, on its side."""
    ranked = sorted(judgement.standings, key=lambda each: (each.mean_rank, each.method != SERVED))
    ranks, count = np.array([each.mean_rank for each in ranked]), len(ranked)
    ties, lane = list(_ties(ranks, judgement.critical_difference)), count / 70
    ticks = [(rank, str(rank)) for rank in range(1, count + 1, 1 + count // 12)]
    title = f"Mean rank over {judgement.units:,} {judgement.unit}"
    x = Axis(title, 1 - lane * (len(ties) + 1), count, ticks)

    def row(standing: Standing) -> Row:
        style = {SERVED: "s0 large", "naive": "s1 large"}.get(standing.method, "plain")
        stem = Mark(f"M{x.place(1):g} 50H{x.place(standing.mean_rank):g}", "line ideal")
        dot = Mark(f"M{x.place(standing.mean_rank):g} 50h0", f"dots {style}")
        emphasis = "served" if standing.method == SERVED else ""
        name, rank = algorithm_name(standing.method), f"{standing.mean_rank:.1f}"
        return Row(name, figure=rank, style=emphasis, marks=[stem, dot])

    def bar(at: int, first: int, last: int) -> Mark:
        top, bottom = 100 * (first + 0.35) / count, 100 * (last + 0.65) / count
        return Mark(f"M{x.place(1 - lane * (at + 1)):g} {top:.1f}V{bottom:.1f}", "level tie")

    rows = list(map(row, ranked))
    marks = [bar(at, *tie) for at, tie in enumerate(reversed(ties))]
    caption = (
        "Rank 1 is best. A black bar joins methods that do not differ at the 5% level: their mean "
        f"ranks are within {judgement.critical_difference:.2f}, Nemenyi's critical difference."
    )
    if judgement.unit != "series":
        caption += " These forecasts overlap in time, so the true bars are longer."
    return RowChart("Critical differences", caption, x, rows, marks)


def _ties(ranks: Floats, difference: float) -> Iterator[tuple[int, int]]:
    """The first and last of each longest run of ascending ranks that lie within the difference."""
    reached = 0
    for first, rank in enumerate(ranks):
        last = int(np.searchsorted(ranks, rank + difference)) - 1
        if last > max(first, reached):
            yield first, last
            reached = last


def _cost_plot(judgement: Judgement, facts: ForecastFacts) -> Plot:
    scores = np.array([each.score for each in judgement.standings])
    # A few hopeless methods would flatten the differences among the rest.
    near = scores <= max(1.5 * np.median(scores), judgement.standing(SERVED).score)
    shown = [each for each, is_near in zip(judgement.standings, near, strict=True) if is_near]
    below = max(scores.min() - np.ptp(scores[near]) / 8, 0)  # room for names under the dots
    powers = np.log10(np.maximum([each.seconds for each in shown], 1e-3))
    marks = range(int(np.floor(powers.min())), int(np.floor(powers.max())) + 2)
    x = Axis(
        "Processor seconds to fit and forecast",
        marks[0],
        marks[-1],
        [(m, f"{10.0**m:g}") for m in marks],
    )
    plane = Plane(x, Axis.around(metric_name(facts.score.metric), np.r_[scores[near], below]))
    is_served = np.array([each.method == SERVED for each in shown])
    is_member = np.array([each.method in facts.weights for each in shown])
    groups = (
        (~is_served & ~is_member, "plain", "Not used"),
        (is_member, "s2", "In the blend"),
        (is_served, "s0 large", "The served model"),
    )
    dots = [plane.dots(powers[at], scores[near][at], *look) for at, *look in groups if at.any()]
    notes: list[tuple[float, float, str]] = []
    for each, power in zip(shown, powers, strict=True):
        left, bottom = float(x.place(power)), float(plane.y.place(each.score))
        is_unbeaten = not ((powers < power) & (scores[near] < each.score)).any()
        is_free = all(abs(left - a) > 33 or abs(bottom - b) > 7 for a, b, _ in notes)
        if is_unbeaten and is_free and each.method != SERVED:
            notes.append((left, bottom, algorithm_name(each.method)))
    caption = "Lower and further left is better. No quicker method beats a named one."
    if hidden := len(scores) - len(shown):
        caption += f" Methods off the scale: {hidden}."
    return replace(plane.plot("Accuracy against compute time", caption, dots), notes=notes)
