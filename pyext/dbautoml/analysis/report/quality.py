"""The charts of how good a model is, from its held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbautoml.analysis.labels import has_class
from dbautoml.analysis.ranking import Ranking
from dbautoml.analysis.report.formats import figure, percent
from dbautoml.analysis.report.plots import Axis, Plane, Plot
from dbautoml.analysis.results import Gain
from dbautoml.analysis.tally import Confusion
from dbautoml.analysis.targeting import gains
from dbautoml.manifest import Manifest
from dbautoml.metrics import Outcomes
from dbautoml.records import HeldOut
from dbautoml.scoring.model import Floats

_MOST_SERIES = 6
_MOST_CLASSES_IN_GRID = 10
_MOST_DOTS = 1_500
_HISTOGRAM_BINS = 31


@dataclass(frozen=True, eq=False)
class ClassCurve:
    """One class against the rest, at every threshold."""

    label: str  # in a legend
    style: str
    negative: Floats
    positive: Floats
    gains: Sequence[Gain]


def drawn_classes(manifest: Manifest, held_out: HeldOut | None) -> list[int]:
    """The number, the positive class, or the commonest classes, as positions among the outputs."""
    if manifest.task in ("binary", "regression"):
        return [len(manifest.classes) // 2]
    actual = np.empty(0) if held_out is None else held_out.actual
    positions = np.nonzero(actual)[1] if actual.ndim == 2 else actual.astype(np.intp)
    counts = np.bincount(positions, minlength=len(manifest.classes))
    return sorted(np.argsort(-counts, kind="stable")[:_MOST_SERIES].tolist())


def class_curves(manifest: Manifest, held_out: HeldOut) -> list[ClassCurve]:
    curves, weights = [], held_out.weights
    for number, at in enumerate(drawn_classes(manifest, held_out)):
        if 0 < np.count_nonzero(has_class(held_out.actual, at)) < len(weights):
            with Ranking() as ranking:
                positive = weights * has_class(held_out.actual, at)
                ranking.add(held_out.values[:, at], weights - positive, positive)
                totals = np.hstack([block.cumulative() for block in ranking.blocks()])
                label = "Model" if manifest.task == "binary" else manifest.classes[at]
                curves.append(ClassCurve(label, f"s{number}", totals[0], totals[1], gains(ranking)))
    return curves


def gains_plot(curves: Sequence[ClassCurve]) -> Plot:
    plane = Plane(Axis.of_shares("Rows taken, likeliest first"), Axis.of_shares("Cases found"))
    shares = np.arange(101) / 100
    marks = [plane.line([0, 1], [0, 1], "guide", "At random")]
    marks += [plane.line(shares, [0, *(g.gain for g in c.gains)], c.style, c.label) for c in curves]
    caption = "How many of a class's cases turn up when rows are taken in the model's order."
    if len(curves) == 1:
        best = next(gain for gain in curves[0].gains if gain.optimal)
        ideal = [0, *(gain.ideal for gain in curves[0].gains)]
        marks.insert(1, plane.line(shares, ideal, "ideal", "Perfect"))
        marks.append(plane.line([best.baseline] * 2, [best.baseline, best.gain], "s1 thin"))
        marks.append(plane.dots([best.baseline], [best.gain], "s1 large", "Optimal point"))
        caption = (
            f"The lead over chance is greatest at {best.percentile}% of the rows, which hold "
            f"{percent(best.gain)} of the cases."
        )
    return plane.plot("Cumulative gains", caption, marks)


def roc_plot(curves: Sequence[ClassCurve]) -> Plot:
    plane = Plane(Axis.of_shares("False alarms, of all other rows"), Axis.of_shares("Cases found"))
    marks = [plane.line([0, 1], [0, 1], "guide", "At random")]
    for curve in curves:
        rates = (np.r_[0, each / each[-1]] for each in (curve.negative, curve.positive))
        marks.append(plane.line(next(rates), next(rates), curve.style, curve.label))
    caption = "What finding more cases costs in false alarms. Nearer the top left is better."
    return plane.plot("ROC curve", caption, marks)


def precision_plot(curves: Sequence[ClassCurve]) -> Plot:
    plane = Plane(Axis.of_shares("Cases found (recall)"), Axis.of_shares("Picks that are right"))
    marks = []
    for curve in curves:
        precision = curve.positive / (curve.positive + curve.negative)
        recall = curve.positive / curve.positive[-1]
        if len(curves) == 1:
            marks.append(plane.line([0, 1], [precision[-1]] * 2, "guide", "At random"))
        marks.append(
            plane.line(np.r_[0, recall], np.r_[precision[0], precision], curve.style, curve.label)
        )
    caption = "How the picks grow less sure as more cases are found. Higher is better."
    return plane.plot("Precision and recall", caption, marks)


def calibration_plot(outcomes: Outcomes, weights: Floats) -> Plot:
    if outcomes.actual.ndim == 2:  # Each label of each row is one yes or no.
        chances = outcomes.values.ravel()
        weights = np.repeat(weights, outcomes.values.shape[1])
        outcomes = Outcomes(outcomes.actual.ravel(), np.column_stack([1 - chances, chances]))
    is_binary = outcomes.values.shape[1] == 2
    chosen = np.ones(len(weights), np.intp) if is_binary else outcomes.values.argmax(axis=1)
    said, happened = outcomes.values[np.arange(len(weights)), chosen], outcomes.actual == chosen
    bins = int(np.clip(len(said) // 30, 2, 10))
    # Half by rank and half by value, so that neither a crowd nor a sparse end goes unseen.
    ranks = np.searchsorted(np.sort(said), said) / len(said)
    groups = np.unique((bins * (ranks + said) / 2).astype(np.intp), return_inverse=True)[1]
    totals = np.bincount(groups, weights)
    xs, ys = (np.bincount(groups, weights * each) / totals for each in (said, happened))
    extent = np.r_[0, xs, ys]
    plane = Plane(
        Axis.around("Probability given", extent, shares=True),
        Axis.around("How often it happened", extent, shares=True),
    )
    marks = [
        plane.line([0, plane.x.high], [0, plane.x.high], "guide", "Perfect"),
        plane.line(xs, ys, "s0", "Model" if is_binary else "Likeliest class"),
        plane.dots(xs, ys, "s0"),
    ]
    caption = "On the dashed line, a probability can be taken at face value."
    return plane.plot("Calibration", caption, marks)


@dataclass(frozen=True)
class Grid:
    labels: Sequence[str]
    # For each actual class and predicted class: the rows, and their share of the actual class.
    cells: Sequence[Sequence[tuple[int, float]]]


def confusion_grid(manifest: Manifest, outcomes: Outcomes) -> Grid:
    confusion = Confusion()
    confusion.add(outcomes, np.ones(len(outcomes.actual)))
    counts, labels = confusion.cells, list(manifest.classes)
    if len(labels) > _MOST_CLASSES_IN_GRID:
        common = np.sort(
            np.argsort(-counts.sum(axis=1), kind="stable")[: _MOST_CLASSES_IN_GRID - 1]
        )
        members = np.eye(len(labels))[common]
        members = np.vstack([members, 1 - members.sum(axis=0)])
        counts = members @ counts @ members.T
        labels = [*(labels[at] for at in common), f"{len(labels) - len(common)} others"]
    return Grid(labels, [[(int(n), n / (row.sum() or 1)) for n in row] for row in counts])


def residual_plots(outcomes: Outcomes) -> list[Plot]:
    predicted, actual = outcomes.values[:, 0], np.asarray(outcomes.actual, np.float64)
    shown = np.random.default_rng(0).permutation(len(actual))[:_MOST_DOTS]
    xs, ys = predicted[shown], actual[shown]
    square = Plane(Axis.around("Predicted", np.r_[xs, ys]), Axis.around("Actual", np.r_[xs, ys]))
    ends = [square.x.low, square.x.high]
    wide = Plane(
        Axis.around("Predicted", xs), Axis.around("Actual less predicted", np.r_[0, ys - xs])
    )
    return [
        square.plot(
            "Actual against predicted",
            "Each dot is a row. A perfect model would put them all on the dashed line.",
            [square.dots(xs, ys, "s0 faint"), square.line(ends, ends, "guide")],
        ),
        wide.plot(
            "Residuals",
            "A bend shows a bias, and a fan shows where the model is less sure.",
            [
                wide.dots(xs, ys - xs, "s0 faint"),
                wide.line([wide.x.low, wide.x.high], [0, 0], "guide"),
            ],
        ),
        _error_histogram(actual - predicted),
    ]


def _error_histogram(errors: Floats) -> Plot:
    half, reach = np.quantile(np.abs(errors), [0.5, 0.99])
    edges = np.linspace(-1, 1, _HISTOGRAM_BINS + 1) * (reach or 1)
    shares = np.histogram(errors, edges)[0] / len(errors)
    plane = Plane(
        Axis.around("Actual less predicted", edges),
        Axis.around("Rows", np.r_[0, shares], shares=True),
    )
    outline = plane.line(np.repeat(edges, 2), np.r_[0, np.repeat(shares, 2), 0], "s0 area")
    caption = f"Half of the errors are within {figure(half)}. The largest 1% are not shown."
    return plane.plot("Size of the errors", caption, [outline])
