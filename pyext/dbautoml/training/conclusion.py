"""The end of a fit: the blob, the honest score, and the record of it all."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dbautoml.metrics import Outcomes
from dbautoml.records import Finding, FitResult
from dbautoml.training.assembly import Export
from dbautoml.training.blending import Blend
from dbautoml.training.candidates import BASELINE
from dbautoml.training.data.reading import Reading
from dbautoml.training.decisions import describe
from dbautoml.training.findings import feature_records, score_findings
from dbautoml.training.honesty import cross_fit, held_out, judge
from dbautoml.training.lab import Lab
from dbautoml.training.leaderboard import candidate_entries, leaderboard
from dbautoml.training.recipe import Recipe
from dbautoml.training.stages.export import Exporter


def conclude(lab: Lab, reading: Reading, given: Blend | None = None) -> FitResult:
    splits = lab.dataset.splits
    with lab.stage("export") as stage:
        exporter = Exporter(lab, given)
        planned, entries = exporter.blend, candidate_entries(lab)
        outcomes = _cross_fitted(lab, None)
        verdict = judge(lab.validated, splits.groups[splits.validated], outcomes)
        blend, exported = exporter.finish()
        if blend is not planned:
            outcomes = _cross_fitted(lab, blend)
            verdict = judge(lab.validated, splits.groups[splits.validated], outcomes)
        stage.decision = (
            f"an ensemble of {len(blend.members)}, {len(exported.blob) / 1e6:.1f} MB, "
            f"{describe(lab.validated, verdict.score.value)}"
        )
    lost_every_member = blend is not planned and blend.members[0].name == BASELINE
    fallback = given is None and (lost_every_member or _reached_only_the_floor(lab))
    findings = [*lab.findings, *score_findings(verdict), *_export_findings(exported, fallback)]
    return FitResult(
        blob=exported.blob,
        manifest=exported.manifest,
        score=verdict.score,
        rows=len(lab.dataset),
        fallback=fallback,
        features=feature_records(reading.verdicts, exported.manifest),
        findings=tuple(sorted(findings, key=lambda finding: finding.severity != "warning")),
        stages=tuple(lab.stages),
        trials=tuple(lab.trials),
        leaderboard=leaderboard(lab, entries, blend),
        held_out=held_out(lab.validated, reading.rows[splits.validated], outcomes),
        recipe=Recipe.of(lab.dataset, lab.interactions, blend, verdict.score).to_json(),
    )


def _cross_fitted(lab: Lab, settled_for: Blend | None) -> Outcomes:
    """Of the whole choice among the candidates, or among the members that export left."""
    splits, candidates, price = lab.dataset.splits, lab.candidates, lab.serving.price()
    if settled_for:
        candidates, price = list(settled_for.members), replace(price, most=np.inf)
    return cross_fit(lab.validated, splits.groups[splits.validated], candidates, price).outcomes


def _reached_only_the_floor(lab: Lab) -> bool:
    """Whether time or failures left nothing more, where there was more to try."""
    done = {each.stage for each in lab.trials if each.state == "done" and each.score is not None}
    only_floor = done == {"floor"} and len(lab.algorithms) > 1
    had_a_chance = lab.can_learn or (bool(lab.dataset.texts) and len(lab.validated) > 0)
    return had_a_chance and (len(lab.candidates) == 1 or only_floor)


def _export_findings(exported: Export, fallback: bool) -> Iterator[Finding]:
    if fallback:
        message = "Nothing beyond a fallback model finished. A longer budget should do better."
        yield Finding("fallback", "warning", None, message)
    if exported.latency is not None:
        message = f"Scoring was measured at {exported.latency:.2g} microseconds a row on one core."
        yield Finding("latency", "note", None, message)
