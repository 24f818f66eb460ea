"""The quick model with which stages 4 and 5 compare samples and subsets."""

from dataclasses import replace

from dbautoml.training import algorithms
from dbautoml.training.candidates import BASELINE, Config
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.trials import Outcome, Trial


def quick_leader(lab: Lab) -> Config | None:
    """The leading configuration at its least effort, unless a close rival is much cheaper."""
    best = lab.best
    # A text's reader is fitted already, so it says nothing of samples or subsets.
    learned = [e for e in lab.candidates[1:] if e.config.algorithm not in algorithms.READERS]
    close = [each for each in learned if each.loss <= 1.05 * best.loss]
    if best.name == BASELINE or not close:
        return None
    quick = [
        replace(each.config, effort=algorithms.load(each.config.algorithm).efforts[0], rows=None)
        for each in sorted(close, key=lambda each: each.loss)
    ]
    costs = [lab.costs.seconds(lab.dataset, config, 1) for config in quick]
    return next(config for config, cost in zip(quick, costs, strict=True) if cost <= 2 * min(costs))


def start_scout(lab: Lab, config: Config) -> Run[Outcome]:
    """Measures a configuration on the first fold."""
    seconds = 2 * lab.costs.seconds(lab.dataset, config, 1)
    return lab.start_trial(Trial(config, lab.folds[:1], seconds, scouting=True))


def loss_of(run: Run[Outcome]) -> float:
    return min(run.result.losses.values()) if run.result else float("inf")
