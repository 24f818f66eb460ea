"""Stage 7, second part: layers that read the members' outputs beside the original features."""

import math
from dataclasses import replace

import numpy as np

from dbautoml.scoring.model import MemberOutput
from dbautoml.training.blending import choose_blend
from dbautoml.training.candidates import BASELINE, Candidate, Config
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.data.signals import SignalMaker
from dbautoml.training.honesty import cross_fit
from dbautoml.training.lab import Lab
from dbautoml.training.losses import row_losses
from dbautoml.training.trials import Trial

_MOST_LAYERS = 2
_FEWEST_ROWS = 2_000
_MOST_OUTPUTS = 100
# Few real tables leave a stack anything to learn, so it runs only where it costs little.
_MOST_SHARE = 0.02
# In standard errors. A stack's out-of-fold loss flatters it, so a tie must not keep it.
_CLEAR_WIN = 2.0
# Small and heavily regularised: there is little left to learn.
_STACKERS = {
    "lightgbm": {"leaves": 6, "leaf_rows": 40, "rate": 0.08, "column_share": 0.5, "l2": 10.0,
                 "random_cuts": True, "linear_start": True, "fine_bins": False},
    "network": {"width": 48, "depth": 1, "length": 0.4, "ramps": 0, "decay": 0.5, "dropout": 0.1},
}  # fmt: skip


def stacking_seconds(lab: Lab) -> float:
    return 0.0 if _objection(lab) else _seconds_needed(lab)


def _seconds_needed(lab: Lab) -> float:
    return 0.6 + 6e-5 * len(lab.dataset) * math.sqrt(lab.dataset.target.width)


def _objection(lab: Lab) -> str | None:
    if "stacking" in lab.options.skip:
        return "skipped, as the options ask"
    if lab.dataset.splits.holdout or len(lab.validated) < len(lab.dataset):
        return "skipped: it needs an out-of-fold prediction for every row"
    if len(lab.dataset) < _FEWEST_ROWS:
        return "skipped: too few rows to show a win"
    if _seconds_needed(lab) > _MOST_SHARE * lab.clock.budget:
        return "skipped: there is no time for it"
    if lab.serving.most is not None or not _stackers(lab):
        return "skipped: the options leave no room for it"
    return None


def _stackers(lab: Lab) -> list[Config]:
    target = lab.dataset.target
    names = [name for name in lab.algorithms if name in _STACKERS]
    proxies = [lab.proxy(name, len(target)) for name in names]
    return [each.changed(**_STACKERS[each.algorithm], inputs="rich") for each in proxies]


def stack(lab: Lab) -> None:
    with lab.stage("stack") as stage:
        if objection := _objection(lab):
            stage.decision = objection
            return
        lab.reserve(lab.reserved - stacking_seconds(lab))
        layers = 0
        while layers < _MOST_LAYERS and _add_layer(lab):
            layers += 1
        stage.decision = f"layers kept: {layers}" if layers else "dropped: it did not win clearly"


def _add_layer(lab: Lab) -> bool:
    plain, price = lab.dataset, lab.serving.final_price()
    blend = choose_blend(lab.validated, lab.finalists, price)
    # Earlier layers keep their places, which features refer to.
    earlier = max((each.bases for each in lab.finalists), key=len)
    bases = tuple(dict.fromkeys([*earlier, *(m for m in blend.members if m.name != BASELINE)]))
    if not 0 < len(bases) * plain.target.width <= _MOST_OUTPUTS:
        return False
    lab.dataset = with_outputs(plain, bases)
    stackers = [replace(each, bases=bases) for each in _fit_stackers(lab)]
    if stackers and _wins(lab, stackers):
        lab.finalists += stackers
        lab.candidates += stackers
        return True
    lab.dataset = plain
    return False


def with_outputs(dataset: Dataset, bases: tuple[Candidate, ...]) -> Dataset:
    maker = SignalMaker(dataset)
    have = {each.member for each in dataset.features if isinstance(each, MemberOutput)}
    for at, base in enumerate(bases):
        outputs = base.calibration.linear(np.vstack([base.raw, base.probe]))
        for output in range(0 if at in have else dataset.target.width):
            maker.add_member_output(MemberOutput(at, output), outputs[:, output].copy())
    return maker.finish()


def _fit_stackers(lab: Lab) -> list[Candidate]:
    runs, seconds = [], min(0.6 * lab.left(), 0.1 * lab.clock.budget)
    for stacker in _stackers(lab):
        lab.pool.wait_for_worker()
        config = lab.shrunk(stacker, seconds)
        if config and config.rows is None and lab.left() > 0.3:
            runs.append(lab.start_trial(Trial(config, lab.folds, seconds)))
    lab.pool.wait_for(runs)
    fitted = [run.result.candidate for run in runs if run.result and run.result.candidate]
    lab.candidates = [each for each in lab.candidates if each not in fitted]
    return fitted


def _wins(lab: Lab, stackers: list[Candidate]) -> bool:
    """By a paired test, on rows that steered neither ensemble's weights."""
    target, price, groups = lab.validated, lab.serving.final_price(), lab.dataset.splits.groups
    without, with_stack = (
        row_losses(target, cross_fit(target, groups, candidates, price).scores)
        for candidates in (lab.finalists, lab.finalists + stackers)
    )
    gains = np.bincount(groups, (without - with_stack) * target.weight)
    return bool(gains.sum() > _CLEAR_WIN * np.sqrt(np.square(gains).sum()))
