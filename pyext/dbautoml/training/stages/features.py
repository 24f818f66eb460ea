"""Stage 5: the subset of the columns that does best, by any of five rankings."""

import math
from dataclasses import dataclass, replace
from functools import partial

from dbautoml.training.candidates import Config
from dbautoml.training.data.splits import Fold
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.rankings import BASIC_RANKERS, RANKERS, best_columns, rank_folds
from dbautoml.training.stages.scouting import loss_of, quick_leader, start_scout
from dbautoml.training.trials import Outcome, Trial

_FEWEST_COLUMNS = 8
_GROWTH = 1.2
# Of two subsets with equal loss the smaller is better: halving the columns is worth this share.
_THRIFT = 0.002


@dataclass(frozen=True)
class Subset:
    ranker: str
    size: int

    def applied_to(self, config: Config, columns: int) -> Config:
        return config.changed(ranker=self.ranker, keep=round(self.size / columns, 5))


def subset_sizes(columns: int) -> list[int]:
    sizes = [1]
    while (size := math.ceil(sizes[-1] * _GROWTH)) < columns:
        sizes.append(size)
    return sizes


def select_features(lab: Lab, rows: int | None) -> Subset | None:
    """The subset for later trials, or None for all the columns."""
    with lab.stage("features") as stage:
        subset, stage.decision = _select(lab, rows)
    return subset


def _select(lab: Lab, rows: int | None) -> tuple[Subset | None, str]:
    columns, config = len(lab.dataset.columns), quick_leader(lab)
    if "features" in lab.options.skip:
        return None, "skipped, as the options ask"
    if columns < _FEWEST_COLUMNS:
        return None, f"skipped: {columns} columns are too few to gain from it"
    if config is None:
        return None, "skipped: no model has beaten the baseline"
    seconds = lab.share(0.1 if columns > 50 else 0.05)
    config = lab.costs.shrink(lab.dataset, replace(config, rows=rows), 1, seconds / 6)
    if config is None or seconds < 0.8 or (config.rows or math.inf) < min(rows or math.inf, 5_000):
        return None, "skipped: there is no time for it"
    _rank(lab, lab.folds[:1], BASIC_RANKERS, seconds)
    subset, tried = _search(lab, config, seconds)
    if subset is None or not _holds_on_every_fold(lab, subset):
        return None, f"all {columns} columns: none of {tried} subsets was better"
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


def _search(lab: Lab, config: Config, seconds: float) -> tuple[Subset | None, int]:
    """Halves the best-ranked columns while that helps, then tries the best subset's neighbours."""
    dataset, fold, left = lab.dataset, lab.folds[0], lab.deadline_in(seconds)
    columns = len(dataset.columns)
    ranked = [name for name in BASIC_RANKERS if (fold, name) in dataset.rankings]
    rankers = RANKERS if len(ranked) == len(BASIC_RANKERS) else ranked
    if not rankers:
        return None, 0
    everything = Subset(rankers[0], columns)
    untried = [Subset(ranker, size) for ranker in rankers for size in subset_sizes(columns)]
    coarse = [everything, *[each for each in untried if each.ranker == rankers[0]][-3::-4][:4]]
    runs: dict[Subset, Run[Outcome]] = {}
    seen: set[frozenset[int]] = set()

    def best() -> Subset:
        return min(runs, key=lambda s: loss_of(runs[s]) * (1 + _THRIFT * math.log2(s.size)))

    while untried and left() > 0:
        lab.pool.wait_for_worker()
        if not coarse and best() == everything and all(run.over for run in runs.values()):
            break
        if not coarse and best() == everything:
            lab.pool.wait_for(runs.values())
            continue
        subset = coarse.pop(0) if coarse else _nearest(untried, best())
        untried = [each for each in untried if each != subset]
        chosen = best_columns(dataset, fold, subset.ranker, subset.size / columns)
        if chosen not in seen and (
            coarse or not runs or 0.4 < subset.size / best().size < 2.5 or len(runs) < 5
        ):
            seen.add(chosen)
            runs[subset] = start_scout(lab, subset.applied_to(config, columns))
    lab.pool.wait_for(runs.values())
    return (None if not runs or best() == everything else best()), len(runs)


def _nearest(subsets: list[Subset], centre: Subset) -> Subset:
    return min(subsets, key=lambda subset: abs(math.log(subset.size / centre.size)))


def _holds_on_every_fold(lab: Lab, subset: Subset) -> bool:
    """The search saw one fold and tried much, so the leader must confirm it on all of them."""
    leader = lab.best
    rankers = BASIC_RANKERS if subset.ranker == "mean" else (subset.ranker,)
    _rank(lab, lab.folds[1:], rankers, lab.share(0.1))
    config = subset.applied_to(leader.config, len(lab.dataset.columns))
    run = lab.start_trial(Trial(config, lab.folds, leader.seconds))
    lab.pool.wait_for([run])
    return run.result is not None and run.result.losses[len(lab.folds)] < leader.loss
