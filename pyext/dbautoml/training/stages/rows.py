"""Stage 4: the smallest sample of the rows that tells as much as a larger one."""

from dataclasses import replace

from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.stages.scouting import loss_of, quick_leader, start_scout
from dbautoml.training.trials import Outcome

_FIRST_SIZE = 1_000
_FEWEST_ROWS = 8_000
# Doubling the rows must cut the loss by this share of it, and of the baseline's, to be worth it.
_TOLERANCE = 0.005
_BASELINE_TOLERANCE = 0.002


def sample_rows(lab: Lab) -> int | None:
    """The sample size for tuning, or None for all the rows."""
    with lab.stage("rows") as stage:
        size, stage.decision = _sample(lab)
    return size


def _sample(lab: Lab) -> tuple[int | None, str]:
    available, config = lab.dataset.splits.train_size, quick_leader(lab)
    if "rows" in lab.options.skip:
        return None, "skipped, as the options ask"
    if available < _FEWEST_ROWS:
        return None, f"skipped: {available:,} rows are quick to learn from"
    if config is None:
        return None, "skipped: no model has beaten the baseline"
    left = lab.deadline_in(lab.share(0.025))
    runs: dict[int, Run[Outcome]] = {}
    size = max(_FIRST_SIZE, available // 64)
    while size < available:
        lab.pool.wait_for_worker()
        sampled = replace(config, rows=size)
        if _plateau(lab, runs) or lab.costs.seconds(lab.dataset, sampled, 1) > left():
            break
        runs[size] = start_scout(lab, sampled)
        size *= 2
    lab.pool.wait_for(runs.values())
    if plateau := _plateau(lab, runs):
        return plateau, f"{plateau:,} of {available:,} rows: more do not help {config.algorithm}"
    if not runs:
        return None, "skipped: there is no time for it"
    return None, f"all rows: {config.algorithm} still gained at {max(runs):,}"


def _plateau(lab: Lab, runs: dict[int, Run[Outcome]]) -> int | None:
    """The first size that was hardly better than half of it. A rise is noise, and no plateau."""
    for size, run in runs.items():
        if (smaller := runs.get(size // 2)) and smaller.result and run.result:
            tolerance = _TOLERANCE * loss_of(smaller) + _BASELINE_TOLERANCE * lab.candidates[0].loss
            if -2 * tolerance < loss_of(smaller) - loss_of(run) < tolerance:
                return size
    return None
