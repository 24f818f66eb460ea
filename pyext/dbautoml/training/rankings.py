"""Five rankings of the columns. Each fold ranks by its own training rows, so none leaks."""

from collections.abc import Callable, Sequence

import numpy as np

from dbautoml.scoring.model import Floats
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.data.inputs import choose_signals
from dbautoml.training.data.lesson import Lesson, Matrix
from dbautoml.training.data.splits import Fold
from dbautoml.training.data.target import Target
from dbautoml.training.losses import TargetScale

_ROWS = 3_000
_INFORMATION_BINS = 10


def _mutual_information(bins: Matrix, target: Target) -> Floats:
    """Less what chance alone would give, which grows with the number of cells."""
    strata = target.strata
    classes, scores = int(strata.max()) + 1, np.zeros(bins.shape[1])
    for at, column in enumerate(bins.T):
        coarse = np.ceil(column * (_INFORMATION_BINS / max(column.max(), _INFORMATION_BINS)))
        cells = np.bincount(coarse.astype(np.intp) * classes + strata)
        rows, columns = np.bincount(coarse.astype(np.intp)), np.bincount(strata)
        freedom = (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1)
        information = _entropy(rows) + _entropy(columns) - _entropy(cells)
        scores[at] = information - freedom / (2 * len(strata))
    return scores


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def _wanted(target: Target) -> np.ndarray:
    return target.labels if target.classes else target.values


def _anova(bins: Matrix, target: Target) -> Floats:
    from sklearn.feature_selection import f_classif, f_regression

    test = f_classif if target.classes else f_regression
    return np.asarray(test(bins, _wanted(target))[0], np.float64)


def _forest(bins: Matrix, target: Target) -> Floats:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if target.classes else RandomForestRegressor
    forest = kind(24, max_features="sqrt", max_depth=8, min_samples_leaf=5, random_state=0)
    return np.asarray(forest.fit(bins, _wanted(target)).feature_importances_)


def _adaboost(bins: Matrix, target: Target) -> Floats:
    from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    boost, tree = (
        (AdaBoostClassifier, DecisionTreeClassifier)
        if target.classes
        else (AdaBoostRegressor, DecisionTreeRegressor)
    )
    looked_at = min(bins.shape[1], max(12, round(2 * bins.shape[1] ** 0.5)))
    model = boost(tree(max_depth=3, max_features=looked_at), n_estimators=24, random_state=0)
    return np.asarray(model.fit(bins, _wanted(target)).feature_importances_)


_RANKERS: dict[str, Callable[[Matrix, Target], Floats]] = {
    "information": _mutual_information,
    "anova": _anova,
    "forest": _forest,
    "adaboost": _adaboost,
}
BASIC_RANKERS = tuple(_RANKERS)
RANKERS = ("mean", *BASIC_RANKERS)


def column_scores(dataset: Dataset, fold: Fold, ranker: str) -> Floats:
    """From 0 to 1 for each column: the score of its best signal."""
    if (fold, ranker) not in dataset.rankings:
        if ranker == "mean":
            scores = np.mean([column_scores(dataset, fold, each) for each in BASIC_RANKERS], axis=0)
        else:
            scores = _rank(dataset, fold, ranker)
        dataset.rankings[fold, ranker] = scores
    return dataset.rankings[fold, ranker]


def rank_folds(dataset: Dataset, folds: Sequence[Fold], ranker: str) -> list[Floats]:
    return [column_scores(dataset, fold, ranker) for fold in folds]


def best_columns(dataset: Dataset, fold: Fold, ranker: str, share: float) -> frozenset[int]:
    order = np.argsort(-column_scores(dataset, fold, ranker), kind="stable")
    return frozenset(order[: max(1, round(share * len(order)))].tolist())


def _rank(dataset: Dataset, fold: Fold, ranker: str) -> Floats:
    signals = [each for each in choose_signals(dataset.signals, "bins", "rich") if each.columns]
    lesson = Lesson(dataset, fold, signals, _ROWS, TargetScale.of(dataset.target, log=False))
    by_signal = _RANKERS[ranker](lesson.bins(lesson.train_rows), lesson.train)
    scores = np.zeros(len(dataset.columns))
    for signal, score in zip(signals, np.nan_to_num(by_signal, posinf=1e12), strict=True):
        for column in signal.columns:
            scores[column] = max(scores[column], score)
    return scores / (scores.max() or 1.0)
