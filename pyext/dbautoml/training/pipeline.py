"""The fit, stage by stage."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dbautoml.metrics import Outcomes
from dbautoml.records import Finding, FitResult, HeldOut, Progress
from dbautoml.training.blending import Blend
from dbautoml.training.candidates import BASELINE
from dbautoml.training.data.reading import Reading, make_dataset, read_table
from dbautoml.training.decisions import as_values, choose_rule, describe, outcomes_of
from dbautoml.training.findings import feature_records, score_findings, table_findings
from dbautoml.training.honesty import Verdict, cross_fit, judge
from dbautoml.training.lab import Lab
from dbautoml.training.leaderboard import candidate_entries, leaderboard
from dbautoml.training.portfolio import allowed_algorithms
from dbautoml.training.request import FitRequest
from dbautoml.training.stages.audit import check_unseen_keys, look_for_leaks
from dbautoml.training.stages.bagging import bag
from dbautoml.training.stages.construction import construct_features
from dbautoml.training.stages.export import Exporter
from dbautoml.training.stages.features import select_features
from dbautoml.training.stages.floor import start_floor
from dbautoml.training.stages.rows import sample_rows
from dbautoml.training.stages.selection import select_algorithms
from dbautoml.training.stages.stacking import stack
from dbautoml.training.stages.tuning import tune

_HELD_OUT_ROWS = 10_000
_HELD_OUT_VALUES = 100_000


def fit(request: FitRequest, report: Callable[[Progress], None]) -> FitResult:
    """Any stage may find the time gone. The candidates so far then make the model."""
    reading = read_table(request)
    lab = open_lab(request, reading, report)
    if lab.can_learn:
        start_floor(lab)
        look_for_leaks(lab)
        construct_features(lab)
        select_algorithms(lab)
        check_unseen_keys(lab)
        rows = sample_rows(lab)
        subset = select_features(lab, rows)
        tune(lab, rows, subset)
        bag(lab)
        stack(lab)
    return conclude(lab, reading)


def open_lab(request: FitRequest, reading: Reading, report: Callable[[Progress], None]) -> Lab:
    target = reading.target
    allowed_algorithms(request.options, target)
    lab = Lab.open(make_dataset(reading), request, report)
    with lab.stage("read") as stage:
        lab.findings += table_findings(request, reading)
        classes = f"{len(target.classes)} classes, " if target.task == "multiclass" else ""
        stage.decision = (
            f"{len(target):,} rows, {len(reading.columns)} usable columns; {target.task}, "
            f"{classes}judged by {target.metric.name}"
        )
    return lab


def conclude(lab: Lab, reading: Reading) -> FitResult:
    with lab.stage("export") as stage:
        lab.reserve(0.0)
        exporter = Exporter(lab)
        planned, entries = exporter.blend, candidate_entries(lab)
        verdict, outcomes = _verdict(lab, None)
        blend, exported = exporter.finish()
        if blend is not planned:
            verdict, outcomes = _verdict(lab, blend)
        stage.decision = (
            f"{len(blend.members)} members, {len(exported.blob) / 1e6:.1f} MB, "
            f"{describe(lab.validated, verdict.score.value)}"
        )
    findings = [*lab.findings, *score_findings(verdict)]
    if fallback := _is_fallback(lab):
        message = "Nothing beyond a fallback model finished. A longer budget should do better."
        findings.append(Finding("fallback", "warning", None, message))
    if exported.latency is not None:
        message = f"Scoring was measured at {exported.latency:.2g} microseconds a row on one core."
        findings.append(Finding("latency", "note", None, message))
    return FitResult(
        blob=exported.blob,
        manifest=exported.manifest,
        score=verdict.score,
        rows=len(lab.dataset),
        fallback=fallback,
        features=feature_records(reading, exported.manifest),
        findings=tuple(sorted(findings, key=lambda finding: finding.severity != "warning")),
        stages=tuple(lab.stages),
        trials=tuple(lab.trials),
        leaderboard=leaderboard(lab, entries, blend),
        held_out=_held_out(lab, reading, outcomes),
    )


def _verdict(lab: Lab, settled_for: Blend | None) -> tuple[Verdict, Outcomes]:
    """Of the whole choice among the candidates, or among the members that export left."""
    target, baseline = lab.validated, lab.candidates[0]
    groups = lab.dataset.splits.groups[lab.dataset.splits.validated]
    candidates, price = lab.candidates, lab.serving.price()
    if settled_for:
        candidates, price = list(settled_for.members), replace(price, most=np.inf)
    values = as_values(target, baseline.scores)
    guesses = outcomes_of(target, values, choose_rule(target, values))
    outcomes = cross_fit(target, groups, candidates, price).outcomes
    return judge(target, groups, outcomes, guesses), outcomes


def _held_out(lab: Lab, reading: Reading, outcomes: Outcomes) -> HeldOut:
    target = lab.validated
    size = min(_HELD_OUT_ROWS, _HELD_OUT_VALUES // target.width)
    kept = np.sort(np.random.default_rng(0).permutation(len(target))[:size])
    rows = reading.rows[lab.dataset.splits.validated[kept]]
    return HeldOut(rows, target.values[kept], outcomes.values[kept], target.weight[kept])


def _is_fallback(lab: Lab) -> bool:
    """Whether time or failures left only the floor, where something more was there to try."""
    done = {each.stage for each in lab.trials if each.state == "done" and each.score is not None}
    only_baseline = [each.name for each in lab.candidates] == [BASELINE]
    several = len(allowed_algorithms(lab.options, lab.dataset.target)) > 1
    return lab.can_learn and (only_baseline or (several and done == {"floor"}))
