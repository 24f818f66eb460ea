"""Stage 7, first part: repeats the bagging of the members, or refits them on all the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from dbautoml.training.blending import Blend, choose_blend
from dbautoml.training.candidates import BASELINE, Bag, Candidate, Stop
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.serving import algorithm_of
from dbautoml.training.stages.stacking import stacking_seconds
from dbautoml.training.trials import Outcome, Trial, merge, run_refit

_MOST_REPEATS = 4
# For repeats, and for the refits that a member could do without.
_SHARE_FOR_EXTRAS = 0.14


@dataclass(frozen=True)
class _Refit:
    member: Candidate
    stop: Stop
    seconds: float
    is_needed: bool


def seconds_after_tuning(lab: Lab, blend: Blend, blending_seconds: float) -> float:
    refits = _planned_refits(lab, blend)
    extras = _span(lab, [each.seconds for each in refits if not each.is_needed])
    most = max(_SHARE_FOR_EXTRAS * lab.clock.budget - extras, 0.0)
    repeats = [1.15 * each.seconds for each in blend.members if _wants_repeat(lab, each, blend)]
    repeating = min(_span(lab, [seconds for seconds in repeats if seconds < most]), most)
    return repeating + _seconds_after_repeats(lab, blend) + 5 * blending_seconds


def _span(lab: Lab, seconds: Sequence[float]) -> float:
    """The wall time of so many calls."""
    return max([sum(seconds) / lab.pool.workers, *seconds])


def _planned_refits(lab: Lab, blend: Blend) -> list[_Refit]:
    """The needed ones, longest first; then the others that fit their share, most useful first."""
    serving = lab.serving
    wanted = [
        _Refit(each, stop, serving.refit_seconds(each), not at and serving.needs_refit(each))
        for each in blend.members
        for at, stop in enumerate(serving.refits(each, blend.weight_of(each)))
    ]
    planned = sorted((each for each in wanted if each.is_needed), key=lambda each: -each.seconds)
    extras: list[float] = []
    wanted.sort(key=lambda each: (each.stop.fold.repeat + 1) / blend.weight_of(each.member))
    for refit in (each for each in wanted if not each.is_needed):
        if _span(lab, [*extras, refit.seconds]) < _SHARE_FOR_EXTRAS * lab.clock.budget:
            extras.append(refit.seconds)
            planned.append(refit)
    return planned


def _seconds_after_repeats(lab: Lab, blend: Blend) -> float:
    refitting = _span(lab, [each.seconds for each in _planned_refits(lab, blend)])
    return refitting + _seconds_after_refits(lab, blend)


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
        counts = {"extra sets of folds": repeats, "models refitted on all rows": refits}
        stage.decision = "; ".join([folds, *(f"{what}: {n}" for what, n in counts.items() if n)])


def _wants_repeat(lab: Lab, candidate: Candidate, blend: Blend) -> bool:
    """Whether more folds would gain more than their scoring time costs."""
    if lab.dataset.splits.holdout or candidate.name == BASELINE or lab.serving.most is not None:
        return False
    if not lab.serving.keeps_folds(candidate) or candidate.repeats >= _MOST_REPEATS:
        return False
    gain = algorithm_of(candidate).bagging_gain / (2 * candidate.repeats**2)
    gain *= (1_000 / len(lab.dataset)) ** 0.3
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
    """A member none of whose refits finishes keeps its folds' models."""
    runs: list[tuple[Candidate, Run[Bag]]] = []
    for refit in _planned_refits(lab, blend):
        lab.pool.wait_for_worker()
        if 0.6 * refit.seconds < lab.left():
            member = refit.member
            call = partial(run_refit, lab.dataset, member.config, refit.stop)
            runs.append((member, lab.start(member.config, call, lab.left())))
    lab.pool.wait_for(run for _, run in runs)
    for member in blend.members:
        if bags := [run.result for each, run in runs if each is member and run.result]:
            lab.replace_candidate(member, replace(member, bag=Bag.merged(bags)))
    names = {member.name for member in blend.members}
    lab.finalists = [each for each in lab.candidates if each.name in {*names, BASELINE}]
    return sum(run.result is not None for _, run in runs)
