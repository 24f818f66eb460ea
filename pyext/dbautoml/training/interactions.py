"""Finds combinations of columns that explain what a quick model gets wrong.

One statistic judges them all. A combination cuts the rows into cells, and is useful where rows
that share a cell have residuals of the same sign more than chance allows.
"""

import heapq
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pyarrow as pa

from dbautoml.scoring.features import evaluate_feature
from dbautoml.scoring.model import Arithmetic, Floats
from dbautoml.training.data.dataset import Dataset, Signal
from dbautoml.training.data.encodings import SMOOTHING
from dbautoml.training.data.inputs import choose_signals
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.data.signals import SignalMaker
from dbautoml.training.data.splits import EVERY_ROW, as_codes
from dbautoml.training.data.target import Rows
from dbautoml.training.losses import TargetScale, is_skewed

# In standard errors. Among a few hundred useless combinations none should pass, so that choosing
# with every row's label in view flatters no score.
_SIGNIFICANT = 5.0
_KEYS = 12
_MANY_LEVELS = 50
_NUMBERS = 8
_PAIRS_TO_EXTEND = 3
_QUANTILES = 24
_TRAINING_ROWS = 15_000
# A choice takes this share of its effect off the residuals: its near twins lose ground, not all.
_DISCOUNT = 0.25
_OPERATORS: tuple[Literal["-", "+", "*", "/"], ...] = ("/", "-", "+", "*")


@dataclass(frozen=True)
class Interaction:
    """Features taken together as one category or, with an operator, as one number."""

    features: tuple[int, ...]
    operator: Literal["-", "+", "*", "/"] | None = None


@dataclass(frozen=True)
class _Option:
    interaction: Interaction
    cells: Rows


def find_interactions(dataset: Dataset, rows: int, most: int, seconds: float) -> list[Interaction]:
    deadline = time.monotonic() + seconds
    sample = dataset.splits.train_rows(EVERY_ROW, rows)
    # Rows of one group have like residuals in any cell that they share.
    sample = sample[np.sort(np.unique(dataset.splits.groups[sample], return_index=True)[1])]
    residuals, ranked = _scout(dataset, sample)
    keys = [signal for signal in ranked if _is_key(signal, sample)][:_KEYS]
    numbers = [s for s in ranked if s.role == "number" and len(s.edges) > _QUANTILES][:_NUMBERS]
    codes = {key.feature: as_codes(key.values[sample]) for key in keys}
    found: list[tuple[float, _Option]] = []

    def consider(options: Iterator[_Option]) -> None:
        for option in options:
            if time.monotonic() > deadline:
                return
            if gain := _gain(option.cells, residuals):
                found.append((gain, option))

    consider(_categories([(s.feature,) for s in keys if s.role != "code"], codes))
    consider(_arithmetic(numbers, sample))
    consider(_categories(list(combinations(codes, 2)), codes))
    best = [option.interaction for _, option in sorted(found, key=lambda pair: -pair[0])]
    pairs = [each.features for each in best if not each.operator and len(each.features) == 2]
    triples = {frozenset((*p, key)): (*p, key) for p in pairs[:_PAIRS_TO_EXTEND] for key in codes}
    consider(_categories([each for parts, each in triples.items() if len(parts) == 3], codes))
    chosen = _choose(found, residuals, most)
    return list(dict.fromkeys(chosen + _companions(chosen, codes)))[:most]


def _companions(chosen: Sequence[Interaction], codes: dict[int, Rows]) -> list[Interaction]:
    """Where keys of many levels prove to matter, all their pairs do, each too faintly to pass."""
    proven = {feature for each in chosen if not each.operator for feature in each.features}
    many = [key for key in codes if codes[key].max() >= _MANY_LEVELS]
    if len(proven.intersection(many)) < 2:
        return []
    return [Interaction(keys) for size in (1, 2) for keys in combinations(many, size)]


def add_interactions(dataset: Dataset, interactions: Sequence[Interaction]) -> Dataset:
    maker, signals = SignalMaker(dataset), {signal.feature: signal for signal in dataset.signals}
    for interaction in interactions:
        parts = [signals[feature] for feature in interaction.features]
        if interaction.operator:
            feature = Arithmetic(interaction.operator, *interaction.features)
            maker.add_arithmetic(feature, parts[0].columns | parts[1].columns)
        else:
            maker.add_combination(parts)
    return maker.finish()


def _scout(dataset: Dataset, sample: Rows) -> tuple[Floats, list[Signal]]:
    """Out-of-fold residuals of small boosted models, and the signals by their columns' use."""
    import lightgbm

    signals = choose_signals(dataset.signals, "bins", "encoded")
    scale = TargetScale.of(dataset.target, log=is_skewed(dataset.target))
    bins = Lesson(dataset, EVERY_ROW, signals, None, scale).bins(sample)
    target = scale.apply(dataset.target.take(sample))
    wanted = target.matrix()
    wanted = wanted[:, np.argsort(-wanted.sum(axis=0))[:3]]
    residuals, gains = wanted.copy(), np.zeros(len(signals))
    settings = {
        "objective": "binary" if target.classes else "l2", "learning_rate": 0.2, "num_leaves": 12,
        "feature_fraction": 0.6, "num_threads": 1, "force_col_wise": True, "verbosity": -1,
    }  # fmt: skip
    halves = np.random.default_rng(0).random(len(sample)) < 0.5
    for half in (halves, ~halves):
        train = np.flatnonzero(half)[:: int(half.sum()) // _TRAINING_ROWS + 1]
        for output, labels in enumerate(wanted.T):
            model = lightgbm.train(settings, lightgbm.Dataset(bins[train], labels[train]), 40)
            residuals[~half, output] -= model.predict(bins[~half], num_threads=1)
            gains += model.feature_importance("gain")
    use = np.zeros(len(dataset.columns))
    for signal, gain in zip(signals, gains, strict=True):
        use[list(signal.columns)] += gain
    ranked = sorted(signals, key=lambda signal: -use[list(signal.columns)].sum())
    limits = np.quantile(residuals, [0, 1] if target.classes else [0.01, 0.99])
    residuals = np.clip(residuals, *limits)
    return np.ascontiguousarray((residuals - residuals.mean(axis=0)).T), ranked


def _is_key(signal: Signal, sample: Rows) -> bool:
    if signal.role != "number":
        return signal.role == "code"
    values = signal.values[sample]
    values = values[~np.isnan(values)]
    is_whole = (values == np.round(values)).all()
    return bool(is_whole and len(pa.array(values).unique()) <= len(values) / 2)


def _categories(groups: Sequence[tuple[int, ...]], codes: dict[int, Rows]) -> Iterator[_Option]:
    for features in groups:
        cells = codes[features[0]]
        for feature in features[1:]:
            cells = cells * (codes[feature].max() + 1) + codes[feature]
            cells = cells if cells.max() < len(cells) else as_codes(pa.array(cells))
        yield _Option(Interaction(features), cells)


def _arithmetic(numbers: Sequence[Signal], sample: Rows) -> Iterator[_Option]:
    values = {signal.feature: signal.values[sample] for signal in numbers}
    for left, right in combinations(numbers, 2):
        comparable = 0.2 < left.summary.deviation / right.summary.deviation < 5
        for operator in _OPERATORS if comparable else ("/", "*"):
            made = evaluate_feature(Arithmetic(operator, left.feature, right.feature), (), values)
            glance = np.sort(made[:: len(made) // 2_000 + 1])
            cuts = glance[np.arange(1, _QUANTILES) * len(glance) // _QUANTILES]
            interaction = Interaction((left.feature, right.feature), operator)
            yield _Option(interaction, np.searchsorted(cuts, made))


def _gain(cells: Rows, residuals: Floats) -> float:
    """The squared error that the cells' means would remove from new rows; 0 if within chance."""
    trust = 1 / (np.bincount(cells) + SMOOTHING)
    gain = variance = 0.0
    for residual in residuals:
        squares = residual * residual
        sums, own = np.bincount(cells, residual), np.bincount(cells, squares)
        gain += trust @ (sums * sums - own)
        variance += 2 * (trust * trust) @ (own * own - np.bincount(cells, squares * squares))
    return gain if gain > _SIGNIFICANT * max(variance, 1e-12) ** 0.5 else 0.0


def _choose(found: list[tuple[float, _Option]], residuals: Floats, most: int) -> list[Interaction]:
    """Greedy. Gains mostly fall as others are chosen, so only the top one is measured again."""
    heap = [(-gain, at) for at, (gain, _) in enumerate(found)]
    heapq.heapify(heap)
    chosen: list[Interaction] = []
    while heap and len(chosen) < most:
        at = heapq.heappop(heap)[1]
        option = found[at][1]
        gain = _gain(option.cells, residuals)
        if heap and 0 < gain < -0.9 * heap[0][0]:
            heapq.heappush(heap, (-gain, at))
        elif gain:
            chosen.append(option.interaction)
            sizes = np.bincount(option.cells)[option.cells]
            for residual in residuals:
                others = np.bincount(option.cells, residual)[option.cells] - residual
                residual -= _DISCOUNT * others / (sizes - 1 + SMOOTHING)
    return chosen
