"""Stage 2: a model in a moment, to fall back on."""

from dataclasses import replace

from dbautoml.training.lab import Lab
from dbautoml.training.portfolio import starting_configs
from dbautoml.training.trials import Trial

_ROWS = 10_000


def start_floor(lab: Lab) -> None:
    with lab.stage("floor") as stage:
        allowed = lab.algorithms
        algorithm = "linear" if "linear" in allowed else allowed[0]
        proxy = starting_configs(algorithm, lab.dataset.target)[0].changed(inputs="plain")
        proxy = replace(proxy, rows=_ROWS if lab.dataset.splits.train_size > _ROWS else None)
        seconds = lab.share(0.03)
        config = lab.shrunk(proxy, max(seconds, 0.3))
        if config is None or seconds <= 0:
            stage.decision = "skipped: there is no time for it"
        else:
            lab.start_trial(Trial(config, lab.folds, max(seconds, 0.5)))
            stage.decision = f"started {algorithm}"
