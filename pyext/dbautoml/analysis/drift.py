"""Compares a stream of rows with the profile of the fit.

A column has drifted when the change is both large and beyond chance. Size alone would raise false
alarms on small tables, and significance alone would raise idle ones on large tables.
"""

import json
import math
import zlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from dbautoml.analysis.histograms import Categories, Numbers, Outputs
from dbautoml.analysis.results import Drift
from dbautoml.manifest import NULL_TEXT, Column
from dbautoml.records import HeldOut
from dbautoml.scoring.columns import ReadColumn, read_columns
from dbautoml.scoring.model import Floats, Ngrams, TextCode
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.text.terms import is_word, tokens_of

# The population stability index from which a change is commonly held to matter.
LARGE = 0.1
# The chance that any column of an unchanged table is called drifted, at most.
FALSE_ALARMS = 0.001

_LEAST_SHARE = 1e-4
_NEW_LEVELS_SHOWN = 5
_WATCHED_CHARACTERS = 1_000

Histogram = Numbers | Categories | Outputs


def measure_drift(
    scorer: Scorer,
    profile: pa.Table,
    references: Sequence[HeldOut],
    unused: Sequence[Column],
    batches: Iterable[pa.RecordBatch],
    poll: Callable[[], None] | None = None,
) -> list[Drift]:
    """The columns, most changed first, and then the prediction. The batches must hold a row.

    The prediction is judged against the nearest of the references.
    """
    used = scorer.manifest.columns
    columns = [*used, *unused]
    known: dict[int, list[str]] = {}
    for feature in scorer.model.features:
        if isinstance(feature, TextCode):
            known.setdefault(feature.column, []).extend(feature.levels)
    for reader in scorer.model.readers:
        if isinstance(reader, Ngrams):
            known[reader.column] = [term.strip() for term in reader.terms if is_word(term)]
    histograms: list[Numbers | Categories] = [
        Categories(values, known.get(at, [])) if isinstance(values, pa.Array) else Numbers(values)
        for at, values in enumerate(map(_watched, read_columns(profile, columns), columns))
    ]
    shares = _as_shares if scorer.manifest.task == "multilabel" else np.asarray
    outputs = [Outputs(shares(each.values), each.actual) for each in references]
    for batch in batches:
        read = read_columns(batch, columns)
        predicted = shares(scorer.score_columns(read[: len(used)], len(batch), poll).values)
        for each in outputs:
            each.add(predicted)
        for histogram, values in zip(histograms, map(_watched, read, columns), strict=True):
            histogram.add(values)
    tests = len(columns) + 1
    rows = [
        _judge(column.name, histogram, tests, used=at < len(used))
        for at, (column, histogram) in enumerate(zip(columns, histograms, strict=True))
    ]
    rows.sort(key=lambda row: (not row.drifted, -row.score))
    verdicts = (_judge(None, each, tests, used=True) for each in outputs)
    return [*rows, min(verdicts, key=lambda row: row.score)]


def _watched(values: ReadColumn, column: Column) -> ReadColumn:
    """One word stands for a text, as a category. More of them would not be independent."""
    if column.kind != "text":
        return values
    return pa.array(map(_some_word, pa.array(values).to_pylist()), pa.string())


def _some_word(text: str) -> str:
    words = tokens_of(text[:_WATCHED_CHARACTERS])[1:]
    return words[zlib.crc32(text.encode()) % len(words)] if words else NULL_TEXT


def _as_shares(labels: Floats) -> Floats:
    """Labels' probabilities as if of exclusive classes, with one more for what they leave."""
    shares = labels / np.maximum(labels.sum(axis=1, keepdims=True), 1)
    rest = np.maximum(1 - shares.sum(axis=1, keepdims=True), 0) / 2 + 1e-9
    return np.hstack([shares, rest, rest])


def _judge(name: str | None, histogram: Histogram, tests: int, used: bool) -> Drift:
    expected, observed = histogram.expected, histogram.observed
    score, p_value = stability_index(expected, observed), _p_value(histogram)
    new_rate = new_levels = None
    if isinstance(histogram, Categories):
        new_rate = float(histogram.new_rows / observed.sum())
        levels = [level for level, _ in histogram.new_levels.most_common(_NEW_LEVELS_SHOWN)]
        new_levels = json.dumps(levels, ensure_ascii=False) if levels else None
    return Drift(
        feature=name,
        score=score,
        drifted=score >= LARGE and p_value * tests < FALSE_ALARMS,
        p_value=p_value,
        used=used,
        null_rate=None if name is None else float(observed[-1] / observed.sum()),
        fit_null_rate=None if name is None else float(expected[-1] / expected.sum()),
        new_rate=new_rate,
        new_categories=new_levels,
    )


def stability_index(expected: Floats, observed: Floats) -> float:
    """Each side gets one more row, spread as the other side is, so that no bin is empty."""
    before = (expected + observed / observed.sum()) / (expected.sum() + 1)
    after = (observed + expected / expected.sum()) / (observed.sum() + 1)
    before, after = np.maximum(before, _LEAST_SHARE), np.maximum(after, _LEAST_SHARE)
    return float(((after - before) * np.log(after / before)).sum())


def _p_value(histogram: Histogram) -> float:
    """A G-test of each bin against the rest, and of each cut of ordered bins, with Bonferroni."""
    counts = np.array([histogram.expected, histogram.observed])
    totals = counts.sum(axis=1, keepdims=True)
    inside = np.hstack([counts, counts[:, :-2].cumsum(axis=1)]) if histogram.ordered else counts
    tables = np.array([inside, np.maximum(totals - inside, 0)])
    if_alike = tables.sum(axis=1, keepdims=True) * totals / totals.sum()
    # Half a row's allowance, without which the test overstates what a few rows show.
    tables += np.clip(if_alike - tables, -0.5, 0.5)
    ratios = np.divide(tables, if_alike, out=np.ones_like(tables), where=tables > 0)
    largest = max(0.0, 2 * (tables * np.log(ratios)).sum(axis=(0, 1)).max())
    return min(1.0, inside.shape[1] * math.erfc(math.sqrt(largest / 2)))
