"""Before selection: adds the interactions of columns that the data shows to matter."""

from functools import partial

from dbautoml.training import algorithms
from dbautoml.training.candidates import Config
from dbautoml.training.data.encodings import response_count
from dbautoml.training.interactions import find_interactions
from dbautoml.training.lab import Lab

_FEWEST_ROWS = 1_000
_MOST_INTERACTIONS = 56
_ROWS_PER_SECOND = 50_000
# Making one, and every later trial's use of it, costs about this much a row.
_SECONDS_PER_VALUE = 3e-7


def construct_features(lab: Lab) -> None:
    with lab.stage("construct") as stage:
        stage.decision = _construct(lab)


def _construct(lab: Lab) -> str:
    dataset, seconds = lab.dataset, lab.share(0.06)
    if "features" in lab.options.skip:
        return "skipped, as the options ask"
    if lab.interactions:
        return f"combinations of columns kept from an earlier attempt: {len(lab.interactions)}"
    if len(dataset) < _FEWEST_ROWS:
        return "skipped: too few rows to tell an interaction from chance"
    if lab.subset:
        return "skipped: among so many columns it would find only chance"
    rows = int(_ROWS_PER_SECOND * seconds * min(1.0, 40 / len(dataset.signals)))
    if rows < _FEWEST_ROWS:
        return "skipped: there is no time for it"
    affordable = int(0.6 * seconds / (_SECONDS_PER_VALUE * len(dataset)))
    # Each category that is added brings an encoding for each class.
    most = min(_MOST_INTERACTIONS, affordable) * 2 // (response_count(dataset.target) + 1)
    lab.pool.wait_for_worker()
    search = partial(find_interactions, dataset, rows, most, seconds)
    algorithms.load("lightgbm")
    run = lab.start(
        Config("interactions", {}, rows=min(rows, len(dataset))), search, 2 * seconds + 1
    )
    algorithms.load("catboost")
    lab.pool.wait_for([run])
    if not run.result:
        return "found no interaction that matters" if run.error is None else f"failed: {run.error}"
    lab.add_interactions(run.result)
    return f"combinations of columns added: {len(run.result)}"
