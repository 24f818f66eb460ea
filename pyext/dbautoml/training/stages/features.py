"""Stage 5: the subset of the columns that does best, by any of five rankings."""

import math
from dataclasses import replace
from functools import partial

from dbautoml.training.candidates import Config, Subset
from dbautoml.training.data.splits import Fold
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.rankings import BASIC_RANKERS, RANKERS, best_columns, rank_folds
from dbautoml.training.stages.scouting import loss_of, quick_leader, start_scout
from dbautoml.training.trials import Outcome, Trial

_FEWEST_COLUMNS = 8
_MANY_COLUMNS = 50
_VERY_WIDE = 600
_SCREENED = 300
# Every later trial is confined to the subset, so a tie is not enough.
_CLEAR_GAIN = 0.005
_GROWTH = 1.2
# Of two subsets with equal loss the smaller is better: halving the columns is worth this share.
_THRIFT = 0.002


def subset_sizes(columns: int) -> list[int]:
    sizes = [1]
    while (size := math.ceil(sizes[-1] * _GROWTH)) < columns:
        sizes.append(size)
    return sizes


def screen_columns(lab: Lab) -> None:
    """Before any model: a very wide table would spend the budget on its noise."""
    if len(lab.dataset.columns) <= _VERY_WIDE or "features" in lab.options.skip:
        return
    with lab.stage("screen") as stage:
        lab.subset = Subset("information", _SCREENED)
        _rank(lab, lab.folds, (lab.subset.ranker,), lab.share(0.2))
        stage.decision = f"the first models see the best {_SCREENED} columns"


def select_features(lab: Lab, rows: int | None) -> None:
    with lab.stage("features") as stage:
        subset, stage.decision = _select(lab, rows)
        lab.subset = subset or lab.subset


def _select(lab: Lab, rows: int | None) -> tuple[Subset | None, str]:
    columns, config = len(lab.dataset.columns), quick_leader(lab)
    if "features" in lab.options.skip:
        return None, "skipped, as the options ask"
    if columns < _FEWEST_COLUMNS:
        return None, f"skipped: {columns} columns are too few to gain from it"
    if config is None:
        return None, "skipped: no model has beaten the baseline"
    seconds = lab.share(0.1 if columns > _MANY_COLUMNS else 0.05)
    # A subset is only of use if the leader can then be fitted to it, and tuned.
    full = lab.seconds(replace(lab.best.config, rows=rows, effort=1.0))
    if columns <= _MANY_COLUMNS and full > lab.left() / 4:
        return None, "skipped: the time is better spent on the leaders"
    config = lab.costs.shrink(lab.dataset, replace(config, rows=rows), 1, seconds / 6)
    if config is None or seconds < 0.8 or (config.rows or math.inf) < min(rows or math.inf, 1_000):
        return None, "skipped: there is no time for it"
    _rank(lab, lab.folds[:1], BASIC_RANKERS, seconds)
    search = _Search(lab, config)
    subset = search.run(seconds)
    if subset is None:
        return None, f"no smaller subset was better, of {len(search) - 1} tried"
    if not _holds_on_every_fold(lab, subset):
        return None, f"a subset of {subset.size} columns won on one fold, but not on all"
    return subset, f"{subset.size} of {columns} columns, ranked by {subset.ranker}"


def _rank(lab: Lab, folds: tuple[Fold, ...], rankers: tuple[str, ...], seconds: float) -> None:
    runs = {}
    for ranker in rankers:
        lab.pool.wait_for_worker()
        call = partial(rank_folds, lab.dataset, folds, ranker)
        runs[ranker] = lab.start(Config("ranking", {"ranker": ranker}), call, seconds + 1)
    lab.pool.wait_for(runs.values())
    for ranker, run in runs.items():
        for fold, scores in zip(folds, run.result or (), strict=False):
            lab.dataset.rankings[fold, ranker] = scores


class _Search:
    """Tries a few sizes of one ranking and, if any helps, every ranking near the best size."""

    def __init__(self, lab: Lab, config: Config) -> None:
        self._lab, self._config = lab, config
        self._columns = len(lab.dataset.columns)
        ranked = [name for name in BASIC_RANKERS if (lab.folds[0], name) in lab.dataset.rankings]
        self._rankers = RANKERS if len(ranked) == len(BASIC_RANKERS) else ranked
        self._runs: dict[Subset, Run[Outcome]] = {}
        self._seen: set[frozenset[int]] = set()

    def __len__(self) -> int:
        return len(self._runs)

    def run(self, seconds: float) -> Subset | None:
        if not self._rankers:
            return None
        left = self._lab.deadline_in(seconds)
        # On a wide table the leader itself could afford only some of the columns.
        whole = Subset(self._rankers[0], round(self._config.params.get("keep", 1) * self._columns))
        sizes = subset_sizes(whole.size)
        for subset in [whole, *(Subset(whole.ranker, size) for size in sizes[-2:1:-3])]:
            if subset == whole or left() > 0:
                self._try(subset)
        self._lab.pool.wait_for(self._runs.values())
        untried = [Subset(ranker, size) for size in sizes for ranker in self._rankers]
        while untried and left() > 0 and (best := self._best()) != whole:
            untried.sort(key=lambda subset: abs(math.log(subset.size / best.size)))
            if not 0.6 < untried[0].size / best.size < 1.6:
                break
            self._try(untried.pop(0))
        self._lab.pool.wait_for(self._runs.values())
        return None if self._best() == whole else self._best()

    def _try(self, subset: Subset) -> None:
        lab = self._lab
        chosen = best_columns(lab.dataset, lab.folds[0], subset.ranker, subset.size / self._columns)
        if chosen not in self._seen:
            self._seen.add(chosen)
            lab.pool.wait_for_worker()
            self._runs[subset] = start_scout(lab, subset.applied_to(self._config, self._columns))

    def _best(self) -> Subset:
        def charged(subset: Subset) -> float:
            return loss_of(self._runs[subset]) * (1 + _THRIFT * math.log2(subset.size))

        return min(self._runs, key=charged)


def _holds_on_every_fold(lab: Lab, subset: Subset) -> bool:
    """The search saw one fold and tried much, so the leader must confirm it on all of them."""
    leader = lab.best
    rankers = BASIC_RANKERS if subset.ranker == "mean" else (subset.ranker,)
    _rank(lab, lab.folds[1:], rankers, lab.share(0.1))
    config = subset.applied_to(leader.config, len(lab.dataset.columns))
    run = lab.start_trial(Trial(config, lab.folds, 1.5 * leader.seconds))
    lab.pool.wait_for([run])
    confirmed = run.result.candidate if run.result else None
    return confirmed is not None and confirmed.loss < (1 - _CLEAR_GAIN) * leader.loss
