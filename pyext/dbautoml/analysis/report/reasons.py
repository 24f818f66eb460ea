"""The charts of why a model says what it does."""

from collections.abc import Sequence

import numpy as np

from dbautoml.analysis.effects import Curve
from dbautoml.analysis.report.facts import Behaviour
from dbautoml.analysis.report.formats import figure, percent
from dbautoml.analysis.report.plots import (
    Axis,
    Mark,
    Plane,
    Plot,
    Row,
    RowChart,
    dots_path,
    line_path,
)
from dbautoml.analysis.shapley import Explanations
from dbautoml.analysis.words import LeadingWord
from dbautoml.manifest import Column, Manifest
from dbautoml.scoring.model import Floats

_MOST_COLUMNS = 12
_MOST_STEPS = 7
_MOST_PATHS = 40
_MOST_CATEGORIES = 7
_SHADES = 5
_LONGEST_NUMBER = 9


class Reasons:
    def __init__(self, manifest: Manifest, behaviour: Behaviour, classes: Sequence[int]) -> None:
        """`classes` are the outputs whose dependence is drawn, in the order of their colours."""
        self._manifest, self._behaviour, self._classes = manifest, behaviour, classes
        self._explained: Explanations = behaviour.explained
        self._shares = bool(manifest.classes)
        self._has_many = manifest.task in ("multiclass", "multilabel")
        self._sizes = np.abs(self._explained.contributions).mean(axis=0)
        self._order = np.argsort(-self._sizes, kind="stable")
        self._names = [column.name for column in manifest.columns]
        self.output = {
            "binary": f"Probability of “{''.join(manifest.classes[1:])}”",
            "multiclass": "Probability of the predicted class",
            "multilabel": "Probability of the likeliest label",
            "regression": f"Predicted {manifest.target}",
        }[manifest.task]

    def _amount(self, value: float) -> str:
        return percent(value, 1) if self._shares else figure(value)

    def _change(self, value: float) -> str:
        size = f"{100 * abs(value):.1f}" if self._shares else figure(abs(value))
        return ("+" if value >= 0 else "\N{MINUS SIGN}") + size

    def _axis(self, title: str, values: Floats) -> Axis:
        return Axis.around(title, values, shares=self._shares)

    def importance(self) -> RowChart:
        shown = self._behaviour.importance[: min(_MOST_COLUMNS, len(self._names))]
        axis = self._axis("Average effect, up or down", np.array([0, shown[0].importance]))
        rows = [
            Row(row.feature, None, self._amount(row.importance), axis.span(0, row.importance), "s0")
            for row in shown
        ]
        caption = "How far each column moves a prediction, on average."
        return RowChart("Importance", caption, axis, rows)

    def words(self) -> list[RowChart]:
        return [self._words(column, words) for column, words in self._behaviour.words if words]

    def _words(self, column: Column, words: Sequence[LeadingWord]) -> RowChart:
        title = "Effect on the probability of its class" if self._has_many else self.output
        axis = self._axis(title, np.array([0, *(each.effect for each in words)]))
        rows = [
            Row(
                each.word,
                self._manifest.classes[each.output] if self._has_many else None,
                self._change(each.effect),
                axis.span(0, each.effect),
                "up" if each.effect > 0 else "down",
            )
            for each in words
        ]
        caption = "How far a common word, standing alone, moves a typical row from having no text."
        return RowChart(f"Words in {column.name}", caption, axis, rows)

    def summary(self) -> RowChart:
        shown = self._order[:_MOST_COLUMNS]
        axis = self._axis(
            "Effect on the prediction", np.append(self._explained.contributions[:, shown], 0)
        )
        rows = [Row(self._names[at], marks=self._swarm(axis, at)) for at in shown]
        legend = [
            Mark("", "dots c0", "Low value"),
            Mark("", f"dots c{_SHADES - 1}", "High value"),
            Mark("", "dots plain", "Category, text or NULL"),
        ]
        caption = f"The SHAP values of {len(self._explained.rows)} rows. Each dot is one row."
        if self._has_many:
            caption += " It shows the effect on that row's predicted class."
        return RowChart("SHAP summary", caption, axis, rows, [_upright(axis, 0)], legend)

    def _swarm(self, axis: Axis, column: int) -> list[Mark]:
        xs, cells = (
            axis.place(self._explained.contributions[:, column]),
            self._explained.rows.cells[column],
        )
        crowds = np.unique(xs // 2, return_inverse=True)[1]
        crowding = np.bincount(crowds)[crowds]
        jitter = np.random.default_rng(0).uniform(-36, 36, len(xs))
        ys = 50 + jitter * np.sqrt(crowding / crowding.max())
        plain = np.isnan(cells) | (column in self._explained.rows.levels)
        distinct, ranks = np.unique(np.where(plain, np.nan, cells), return_inverse=True)
        shades = np.rint((_SHADES - 1) * ranks / max(int(np.isfinite(distinct).sum()) - 1, 1))
        groups = {"plain": plain} | {f"c{n}": ~plain & (shades == n) for n in range(_SHADES)}
        return [
            Mark(dots_path(xs[at], ys[at]), f"dots small {name}") for name, at in groups.items()
        ]

    def waterfalls(self) -> list[RowChart]:
        """Of one row with a high prediction and one with a low one."""
        ranked = np.argsort(self._explained.predictions, kind="stable")
        high, low = ranked[int(0.95 * len(ranked))], ranked[int(0.05 * len(ranked))]
        titles = ("Waterfall: a high prediction", "Waterfall: a low prediction")
        if self._has_many:
            titles = ("Waterfall: a sure prediction", "Waterfall: an unsure prediction")
        return [self._waterfall(titles[0], high), self._waterfall(titles[1], low)]

    def _waterfall(self, title: str, row: int) -> RowChart:
        explained = self._explained
        parts, base, end = (
            explained.contributions[row],
            explained.base[row],
            explained.predictions[row],
        )
        order = np.argsort(-np.abs(parts), kind="stable")
        shown = order if len(order) <= _MOST_STEPS + 1 else order[:_MOST_STEPS]
        steps = [(self._names[at], self._value(at, row), parts[at]) for at in shown]
        if rest := len(order) - len(shown):
            steps.append((f"{rest:,} others", "", parts[order[_MOST_STEPS:]].sum()))
        levels = base + np.cumsum([0, *(part for *_, part in steps)])
        output = (
            f"Probability of “{self._manifest.classes[explained.outputs[row]]}”"
            if self._has_many
            else self.output
        )
        axis = self._axis(output, levels)
        rows = [Row("Average row", None, self._amount(base), axis.span(base, base), "level")]
        rows += [
            Row(
                name,
                value,
                self._change(part),
                axis.span(start, start + part),
                "up" if part > 0 else "down",
            )
            for (name, value, part), start in zip(steps, levels, strict=False)
        ]
        rows.append(Row("This row", None, self._amount(end), axis.span(end, end), "level"))
        unit = ", in percentage points" if self._shares else ""
        caption = f"How one training row's values take it from the average to its prediction{unit}."
        return RowChart(title, caption, axis, rows)

    def _value(self, column: int, row: int) -> str:
        frame, cell = self._explained.rows, self._explained.rows.cells[column, row]
        text = frame.spell(column, cell)
        if text is None:
            return "NULL"
        is_long = frame.columns[column].kind == "number" and len(text) > _LONGEST_NUMBER
        return figure(cell, 4) if is_long else text

    def decisions(self) -> RowChart:
        """Each row's path starts at the bottom, and takes in the most important column last."""
        explained, shown = self._explained, self._order[: _MOST_COLUMNS - 1]
        parts = explained.contributions[:_MOST_PATHS]
        steps, labels = parts[:, shown], [self._names[at] for at in shown]
        if rest := len(self._order) - len(shown):
            steps = np.column_stack([steps, parts[:, self._order[len(shown) :]].sum(axis=1)])
            labels.append(f"{rest:,} others" if rest > 1 else self._names[self._order[-1]])
        paths = np.column_stack([explained.base[:_MOST_PATHS], steps[:, ::-1]]).cumsum(axis=1)
        axis, heights = self._axis(self.output, paths), np.linspace(100, 0, paths.shape[1])
        shades = np.rint(
            (_SHADES - 1) * (paths[:, -1] - paths[:, -1].min()) / (np.ptp(paths[:, -1]) or 1)
        )
        marks = [
            Mark(line_path(axis.place(path), heights), f"line thin c{shade:.0f}")
            for path, shade in zip(paths, shades, strict=True)
        ]
        caption = (
            f"{len(paths)} rows start from the average at the bottom. Each column bends their "
            "paths, which end at their predictions."
        )
        return RowChart("Decision plot", caption, axis, list(map(Row, labels)), marks)

    def dependence(self) -> list[Plot | RowChart]:
        """On one scale, so that the columns can be compared."""
        curves = self._behaviour.curves
        outputs = self._classes
        title = "Probability" if self._has_many else self.output
        axis = self._axis(title, np.concatenate([curve.outputs[:, outputs] for _, curve in curves]))
        return [
            self._by_value(column, curve, axis, outputs)
            if column.kind == "category" or np.count_nonzero(~np.isnan(curve.cells)) <= 2
            else self._along(column, curve, axis, outputs)
            for column, curve in curves
        ]

    def _series(self, outputs: Sequence[int]) -> list[tuple[int, str, str | None]]:
        return [
            (output, f"s{number}", self._manifest.classes[output] if len(outputs) > 1 else None)
            for number, output in enumerate(outputs)
        ]

    def _along(self, column: Column, curve: Curve, axis: Axis, outputs: Sequence[int]) -> Plot:
        present = ~np.isnan(curve.cells)
        xs = curve.cells[present]
        plane = Plane((Axis.of_dates if column.kind == "date" else Axis.around)("", xs), axis)
        marks = [
            plane.line(xs, curve.outputs[present, output], style, label)
            for output, style, label in self._series(outputs)
        ]
        is_told = len(outputs) == 1 and not present.all()
        caption = f"Where it is NULL: {self._amount(curve.outputs[-1, -1])}." if is_told else ""
        return plane.plot(column.name, caption, marks)

    def _by_value(
        self, column: Column, curve: Curve, axis: Axis, outputs: Sequence[int]
    ) -> RowChart:
        series, rows = self._series(outputs), []
        for at in np.argsort(-curve.outputs[:_MOST_CATEGORIES, outputs[0]], kind="stable"):
            value, means = curve.values[at], curve.outputs[at]
            marks = [
                Mark(dots_path(axis.place([means[output]]), np.array([50])), f"dots large {style}")
                for output, style, _ in series
            ]
            amount = self._amount(means[-1]) if len(outputs) == 1 else ""
            rows.append(Row("NULL" if value is None else value, None, amount, marks=marks))
        caption = "The commonest values." if len(curve.values) > len(rows) else ""
        legend = [Mark("", f"dots {style}", label) for _, style, label in series]
        return RowChart(column.name, caption, axis, rows, legend=legend)


def _upright(axis: Axis, value: float) -> Mark:
    return Mark(line_path(axis.place([value, value]), np.array([0, 100])), "line zero")
