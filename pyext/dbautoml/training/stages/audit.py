"""Beside the search: looks for leaks, and measures the leader on keys that it has not seen."""

from functools import partial

from dbautoml.records import Finding
from dbautoml.training.candidates import BASELINE, Config
from dbautoml.training.lab import Lab
from dbautoml.training.leaks import find_leaks, likely_group, score_for_unseen_keys
from dbautoml.training.pool import Run


def look_for_leaks(lab: Lab) -> None:
    lab.findings += find_leaks(lab.dataset)


def check_unseen_keys(lab: Lab) -> None:
    if lab.options.group or lab.options.time or lab.best.name == BASELINE:
        return
    if (key := likely_group(lab.dataset)) is None:
        return
    seconds, config, folds = lab.share(0.02) + 0.3, lab.best.config, len(lab.folds)
    if lab.seconds(config) > seconds:
        folds = 1
    shrunk = lab.costs.shrink(lab.dataset, config, folds, seconds)
    if shrunk is None or lab.left() < seconds:
        return

    def over(run: Run[Finding | None]) -> None:
        lab.findings += [run.result] if run.result else []

    lab.pool.wait_for_worker()
    call = partial(score_for_unseen_keys, lab.dataset, key, shrunk, folds, 2 * seconds)
    lab.start(Config("unseen_keys", {}), call, 3 * seconds + 1, over)
