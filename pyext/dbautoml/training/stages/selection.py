"""Stage 3: one fixed proxy for each algorithm, to learn where time is best spent."""

from dataclasses import replace

from dbautoml.training import algorithms
from dbautoml.training.assembly import preload_writer
from dbautoml.training.lab import Lab

_MOST_ROWS = 50_000
_SHARE = 0.45
# Where only one fold is affordable, most of the time belongs to a few long runs.
_SHARE_WITH_HOLDOUT = 0.16
# A proxy that can afford less than this share of the rows that another saw would only lose.
_LEAST_SHARE_OF_ROWS = 0.35


def select_algorithms(lab: Lab) -> None:
    with lab.stage("select") as stage:
        if "select" in lab.options.skip:
            stage.decision = "skipped, as the options ask"
            return
        seconds = lab.share(_SHARE_WITH_HOLDOUT if lab.dataset.splits.holdout else _SHARE)
        shares = {name: algorithms.load(name).share for name in lab.algorithms}
        per_share = seconds * lab.pool.workers / sum(shares.values())
        available = lab.dataset.splits.train_size
        most_rows, runs, skipped = 0, [], []
        for name, share in sorted(shares.items(), key=lambda pair: -pair[1]):
            lab.pool.wait_for_worker()
            allowance = min(share * per_share, seconds)
            config = lab.shrunk(lab.proxy(name, _MOST_ROWS), allowance)
            if config is None or (config.rows or available) < _LEAST_SHARE_OF_ROWS * most_rows:
                skipped.append(name)
                continue
            most_rows = max(most_rows, config.rows or available)
            runs.append(lab.start_trial(replace(lab.trial(config), seconds=allowance)))
            if len(runs) == min(lab.pool.workers, len(shares)):
                preload_writer()
        # A straggler need not hold up the next stage, but the first proxy must be in.
        lab.pool.wait_for(runs[:1])
        stage.decision = _summary(lab, skipped)


def _summary(lab: Lab, skipped: list[str]) -> str:
    ranked = sorted(lab.candidates, key=lambda candidate: candidate.loss)
    leaders = list(dict.fromkeys(candidate.config.algorithm for candidate in ranked))[:3]
    untried = [name for name in skipped if name not in leaders]
    return f"best so far: {', '.join(leaders)}" + f"; no time for {', '.join(untried)}" * bool(
        untried
    )
