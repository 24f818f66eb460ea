"""Stage 3: one fixed proxy for each algorithm, to learn where time is best spent."""

from dataclasses import replace

from dbautoml.training import algorithms
from dbautoml.training.lab import Lab
from dbautoml.training.portfolio import starting_configs
from dbautoml.training.trials import Trial

_MOST_ROWS = 50_000
# A proxy that can afford less than this share of the rows that the first one saw would only lose.
_LEAST_SHARE_OF_ROWS = 0.2


def select_algorithms(lab: Lab) -> None:
    with lab.stage("select") as stage:
        if "select" in lab.options.skip:
            stage.decision = "skipped, as the options ask"
            return
        names = lab.algorithms
        # Where only one fold is affordable, most of the time belongs to a few long runs.
        seconds = lab.share(0.25 if lab.dataset.splits.holdout else 0.55) * lab.pool.workers
        shares = {name: algorithms.load(name).share for name in names}
        unspent, most_rows, runs, skipped = seconds, 0, [], []
        for name in names:
            lab.pool.wait_for_worker()
            allowance = min(unspent * shares[name] / sum(shares.values()), 0.5 * lab.left())
            del shares[name]
            proxy = replace(starting_configs(name, lab.dataset.target)[0], rows=_cap(lab))
            config = lab.shrunk(proxy, allowance)
            rows = 0 if config is None else config.rows or len(lab.dataset)
            most_rows = max(most_rows, rows)
            if config is None or rows < _LEAST_SHARE_OF_ROWS * most_rows:
                skipped.append(name)
                continue
            unspent -= min(allowance, lab.seconds(config))
            runs.append(lab.start_trial(Trial(config, lab.folds, allowance)))
        # A straggler need not hold up the next stage, but the first proxy must be in.
        lab.pool.wait_for(runs[:1])
        stage.decision = _summary(lab, skipped)


def _cap(lab: Lab) -> int | None:
    return _MOST_ROWS if lab.dataset.splits.train_size > _MOST_ROWS else None


def _summary(lab: Lab, skipped: list[str]) -> str:
    ranked = sorted(lab.candidates, key=lambda candidate: candidate.loss)
    leaders = list(dict.fromkeys(candidate.config.algorithm for candidate in ranked))[:3]
    unaffordable = f"; no time for {', '.join(skipped)}" if skipped else ""
    return f"{', '.join(leaders)} lead{unaffordable}"
