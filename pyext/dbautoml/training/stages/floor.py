"""Stage 2: a model in a moment, to fall back on."""

from dbautoml.training.lab import Lab
from dbautoml.training.trials import Trial

_ROWS = 10_000


def start_floor(lab: Lab) -> None:
    with lab.stage("floor") as stage:
        allowed = lab.algorithms
        algorithm = "linear" if "linear" in allowed else allowed[0]
        proxy = lab.proxy(algorithm, _ROWS).changed(inputs="plain")
        seconds = lab.share(0.03)
        config = lab.shrunk(proxy, max(seconds, 0.3))
        # Columns are ranked only once the interactions are in, or a replay would rank them anew.
        if config is None or config.params != proxy.params or seconds <= 0:
            stage.decision = "skipped: there is no time for it"
        else:
            lab.start_trial(Trial(config, lab.folds, max(seconds, 0.5)))
            stage.decision = f"started {algorithm}"
