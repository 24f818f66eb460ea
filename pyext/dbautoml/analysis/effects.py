"""What the model does on the whole: importance and partial dependence, over the examples."""

from dataclasses import dataclass

import numpy as np

from dbautoml.analysis.background import Background
from dbautoml.analysis.results import Importance
from dbautoml.analysis.shapley import Explainer, Explanations, Poll
from dbautoml.scoring.model import Floats
from dbautoml.scoring.scorer import Scorer

_MOST_ROWS, _FEWEST_ROWS = 200, 50
_SCORINGS = 400_000
# Past this many cells in all, even the fewest rows are too many.
_MOST_CELLS = 400_000_000
_GRID_POINTS = 20
_DEPENDENCE_ROWS = 500


def explain_examples(scorer: Scorer, background: Background, poll: Poll) -> Explanations:
    """Averages gain more from further rows than from precision in each."""
    explainer, examples = Explainer.quick(background), background.examples
    scorings = explainer.scorings_per_row
    rows = min(max(_SCORINGS // scorings, _FEWEST_ROWS), _MOST_ROWS)
    rows = min(rows, max(4, _MOST_CELLS // (scorings * (len(examples.columns) + 1))))
    return explainer.explain(scorer, examples.take(slice(rows)), None, poll)


def importance(explained: Explanations, background: Background) -> list[Importance]:
    """Each column's mean absolute contribution, largest first."""
    names = [column.name for column in explained.rows.columns] + list(background.unused)
    sizes = np.abs(explained.contributions).mean(axis=0).tolist() + [0.0] * len(background.unused)
    total = sum(sizes) or 1.0
    rows = (Importance(name, size, size / total) for name, size in zip(names, sizes, strict=True))
    return sorted(rows, key=lambda row: -row.importance)


@dataclass(frozen=True, eq=False)
class Curve:
    cells: Floats  # the values tried, with NaN last for a number's NULL
    values: list[str | None]  # the same as text
    outputs: Floats  # (values, outputs): the mean, had every example that value


def dependence(scorer: Scorer, background: Background, column: int) -> Curve:
    examples = background.examples
    grid = _grid(examples.cells[column], is_category=column in examples.levels)
    varied = examples.with_cells(examples.cells[:, :_DEPENDENCE_ROWS].copy())
    outputs = []
    for cell in grid:
        varied.cells[column] = cell
        outputs.append(varied.score(scorer).values.mean(axis=0))
    return Curve(grid, [examples.spell(column, cell) for cell in grid], np.array(outputs))


def _grid(cells: Floats, is_category: bool) -> Floats:
    """Values that occur: the commonest categories, or numbers at evenly spaced ranks."""
    missing = np.isnan(cells)
    distinct, counts = np.unique(cells[~missing], return_counts=True)
    if is_category:
        return distinct[np.argsort(-counts, kind="stable")[:_GRID_POINTS]]
    if len(distinct) > _GRID_POINTS:
        ranks = np.linspace(0.01, 0.99, _GRID_POINTS)
        distinct = np.unique(np.quantile(cells[~missing], ranks, method="inverted_cdf"))
    return np.append(distinct, np.nan) if missing.any() else distinct
