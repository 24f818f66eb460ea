"""Stage 7, first part: repeats the bagging of the members, or refits them on all the rows."""

from dataclasses import replace
from functools import partial

from dbautoml.training.blending import Blend, choose_blend
from dbautoml.training.candidates import BASELINE, Bag, Candidate, Stop
from dbautoml.training.data.splits import EVERY_ROW
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.serving import bagging_gain
from dbautoml.training.stages.stacking import stacking_seconds
from dbautoml.training.trials import Outcome, Trial, merge, run_refit

_MOST_REPEATS = 4
_SHARE_FOR_REPEATS = 0.12


def seconds_after_tuning(lab: Lab, blend: Blend, blending_seconds: float) -> float:
    repeats = [each.seconds for each in blend.members if _wants_repeat(lab, each, blend)]
    most = _SHARE_FOR_REPEATS * lab.clock.budget
    repeats = [1.15 * seconds for seconds in repeats if 1.15 * seconds < most]
    repeating = min(max([sum(repeats) / lab.pool.workers, *repeats]), most)
    return repeating + _seconds_after_repeats(lab, blend) + 5 * blending_seconds


def _seconds_after_repeats(lab: Lab, blend: Blend) -> float:
    return lab.serving.finishing_seconds(blend, lab.pool.workers) + _seconds_after_refits(
        lab, blend
    )


def _seconds_after_refits(lab: Lab, blend: Blend) -> float:
    return stacking_seconds(lab) + lab.serving.export_seconds(
        blend.members, len(lab.dataset.columns)
    )


def bag(lab: Lab) -> None:
    """Leaves as candidates only the ensemble's members, in the form in which they are served."""
    with lab.stage("bag") as stage:
        blend = choose_blend(lab.validated, lab.candidates, lab.serving.price())
        lab.reserve(_seconds_after_repeats(lab, blend))
        repeats = _repeat(lab, blend)
        lab.pool.wait_for(lab.pool.running)
        blend = choose_blend(lab.validated, lab.candidates, lab.serving.price())
        lab.reserve(_seconds_after_refits(lab, blend))
        refits = _refit(lab, blend)
        folds = "one holdout" if lab.dataset.splits.holdout else f"{len(lab.folds)} folds"
        counts = {"extra sets of folds": repeats, "members refitted on all rows": refits}
        stage.decision = "; ".join([folds, *(f"{what}: {n}" for what, n in counts.items() if n)])


def _wants_repeat(lab: Lab, candidate: Candidate, blend: Blend) -> bool:
    """Whether more folds would gain more than their scoring time costs."""
    if lab.dataset.splits.holdout or candidate.name == BASELINE or lab.serving.most is not None:
        return False
    if lab.serving.wants_refit(candidate) or candidate.repeats >= _MOST_REPEATS:
        return False
    gain = bagging_gain(candidate) / 2 * (1_000 / len(lab.dataset)) ** 0.3 / candidate.repeats**2
    added = candidate.bag.latency / candidate.repeats
    return bool(blend.weight_of(candidate) ** 0.5 * gain > added * lab.serving.per_microsecond)


def _repeat(lab: Lab, blend: Blend) -> int:
    done = 0
    for repeat in range(1, _MOST_REPEATS):
        runs: dict[Candidate, Run[Outcome]] = {}
        for member in sorted(blend.members, key=blend.weight_of, reverse=True):
            lab.pool.wait_for_worker()
            is_due = member.repeats == repeat and _wants_repeat(lab, member, blend)
            if is_due and 1.1 * member.seconds < lab.left():
                folds = lab.dataset.splits.folds(repeat)
                runs[member] = lab.start_trial(Trial(member.config, folds, member.seconds))
        lab.pool.wait_for(runs.values())
        members = list(blend.members)
        for member, run in runs.items():
            if run.result and run.result.candidate:
                merged = merge(lab.dataset, member, run.result.candidate)
                lab.replace_candidate(member, merged)
                members[members.index(member)] = merged
                done += 1
        blend = replace(blend, members=tuple(members))
    return done


def _refit(lab: Lab, blend: Blend) -> int:
    """A member whose refit does not finish keeps its folds' models."""
    runs: dict[Candidate, Run[Bag]] = {}
    wanting = filter(lab.serving.wants_refit, blend.members)
    for member in sorted(wanting, key=lambda each: -each.seconds):
        lab.pool.wait_for_worker()
        if 0.6 * lab.serving.refit_seconds(member) < lab.left():
            step = max(stop.step for stop in member.folds)
            stop = Stop(EVERY_ROW, step, min(stop.effort for stop in member.folds))
            call = partial(run_refit, lab.dataset, member.config, stop)
            runs[member] = lab.start(member.config, call, lab.left())
    lab.pool.wait_for(runs.values())
    for member, run in runs.items():
        if run.result:
            lab.replace_candidate(member, replace(member, bag=run.result))
    names = {member.name for member in blend.members}
    lab.finalists = [each for each in lab.candidates if each.name in {*names, BASELINE}]
    return sum(run.result is not None for run in runs.values())
